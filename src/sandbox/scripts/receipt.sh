# Replies with the invocation's exit record, or with nothing. If `stop` is set, it ends the command first.
base=$records/$token
# A wrapper that was never picked up may hold the values of variables.
[ ! -e "$base.run" ] || rm -f "$base.run"

# A command that was lost before this one began may live on.
for file in "$records"/*.group; do
  earlier=${file%.group}
  [ -n "$stop" ] && [ "$earlier" != "$base" ] && read_group "$earlier" || continue
  : >"$earlier.stop"
  ! is_in_sight || is_superseded || end_group "$group" || answer ""
done

reply_if_recorded() { [ ! -f "$base.exit" ] || answer "$(cat "$base.exit")"; }
reply_if_recorded
[ -n "$stop" ] || answer ""

mkdir -p "$records" && : >"$base.stop" || refuse failed mkdir
# A wrapper that starts from now on sees the request, and runs nothing.
[ -z "$ours" ] || [ -e "$base.begun" ] || answer "stopped none end"

waits=200
if read_group "$base" && is_in_sight; then
  if is_superseded || end_group "$group"; then dead=yes waits=20; fi
fi
while [ $waits -gt 0 ]; do
  reply_if_recorded
  nap
  waits=$((waits - 1))
done
answer "${dead:+stopped none end}"
