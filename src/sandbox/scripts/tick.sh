# Waits until the clock has passed the time of the file $1. Until then, a listing could not tell that file's
# contemporaries from files that were edited right after it.
await_tick() {
  tries=0
  while : >"$1.tick" && [ -z "$(find "$1.tick" -newer "$1")" ] && [ $tries -lt 150 ]; do
    sleep 0.02 2>/dev/null || sleep 1
    tries=$((tries + 1))
  done
  rm -f "$1" "$1.tick"
}
