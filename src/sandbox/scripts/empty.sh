# Emptying the current folder.
need find

# A volume's own `lost+found` is not ours to remove.
spared=lost+found
contents() { find . -mindepth 1 -maxdepth 1 ! -name "$spared" "$@"; }

# The marker stays, so that work that is cut short can be taken up again.
empty() {
  # A large tree takes a while. Blank lines before the reply keep the idle timeout away.
  (while sleep 1 >/dev/null && kill -0 $$; do echo; done) 2>/dev/null &
  pulse=$!
  if ! contents ! -name $marker -exec rm -rf {} + 2>/dev/null; then
    find . -mindepth 1 -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null
    contents ! -name $marker -exec rm -rf {} +
  fi
  emptied=$?
  kill $pulse && wait $pulse 2>/dev/null
  return $emptied
}
