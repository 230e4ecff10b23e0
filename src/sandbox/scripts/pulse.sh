# Keeping the idle timeout away from work that takes a while, by blank lines before the reply.

start_pulse() {
  (while sleep 1 >/dev/null && kill -0 $$; do echo; done) 2>/dev/null &
  pulse=$!
}

# A shell that has only just been forked still has this one's traps, and would lose any other signal.
stop_pulse() { { kill -9 $pulse && wait $pulse; } 2>/dev/null; }
