# Replies with the invocation's exit record, or with nothing. If `stop` is set, it ends the command first.
if [ -z "$records" ]; then
  enter
  records=$PWD/$marker
else
  ours=yes
fi
base=$records/$token

reply_if_recorded() { [ ! -f "$base.exit" ] || answer "$(cat "$base.exit")"; }
reply_if_recorded
[ -n "$stop" ] || answer ""

mkdir -p "$records" && : >"$base.stop" || refuse failed mkdir
# A wrapper that starts from now on sees the request, and runs nothing.
[ -z "$ours" ] || [ -e "$base.begun" ] || answer "stopped none end"

waits=200
if [ -s "$base.group" ] && read -r group place born <"$base.group" && [ "$place" = "$(world)" ] && [ "$group" -gt 1 ]; then
  # An id is not given out again while its group lives, so a younger process with that id means that it is dead.
  leader=$(sed 's/.*) //' "/proc/$group/stat" 2>/dev/null | cut -d' ' -f20)
  if [ -n "$leader" ] && [ "$leader" != "$born" ] || end_group "$group"; then dead=yes waits=20; fi
fi
while [ $waits -gt 0 ]; do
  reply_if_recorded
  nap
  waits=$((waits - 1))
done
answer "${dead:+stopped none end}"
