# Replies `yes` if a command that left no exit record is seen alive.

# A command in another pid namespace shows through its watcher, which removes this file within a second.
# A file that stays saves the next call the wait.
answers_ping() {
  [ ! -e "$1.ping" ] && : >"$1.ping" || return 1
  for second in 1 2 3; do
    sleep 1
    [ -e "$1.ping" ] || return 0
  done
  return 1
}

for file in "$records"/*.group; do
  base=${file%.group}
  read_group "$base" || continue
  if is_in_sight; then
    if ! is_superseded && alive "$group"; then answer yes; fi
  elif answers_ping "$base" && [ ! -e "$base.exit" ]; then
    answer yes
  fi
done
answer no
