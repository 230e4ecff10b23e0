# Finds the records of the commands. The host sets `records`, which is empty for the marker's folder.
if [ -z "$records" ]; then
  enter
  records=$PWD/$marker
else
  ours=yes
fi

# Reads the group of the command whose files start with $1, unless it has an exit record.
read_group() { [ ! -e "$1.exit" ] && [ -s "$1.group" ] && read -r group place born <"$1.group" && [ "$group" -gt 1 ]; }

is_in_sight() { [ "$place" = "$(world)" ]; }

# An id is not given out again while its group lives, so a younger process with that id means that the group is dead.
is_superseded() {
  leader=$(sed 's/.*) //' "/proc/$group/stat" 2>/dev/null | cut -d' ' -f20)
  [ -n "$leader" ] && [ "$leader" != "$born" ]
}
