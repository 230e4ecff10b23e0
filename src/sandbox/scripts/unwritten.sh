# Ends the script if anything in the folder was written after the host's look.
if [ -d "$dir" ]; then
  enter
  eval "find . -mindepth 1 -path ./\$marker -prune -o $describe" 2>/dev/null | { ! has_late_line; } || refuse changed
fi
