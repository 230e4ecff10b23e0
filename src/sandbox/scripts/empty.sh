# Emptying the current folder.
need find

# A volume's own `lost+found` is not ours to remove.
spared=lost+found
contents() { find . -mindepth 1 -maxdepth 1 ! -name "$spared" "$@"; }

# The marker stays, so that work that is cut short can be taken up again.
empty() {
  start_pulse
  if ! contents ! -name $marker -exec rm -rf {} + 2>/dev/null; then
    find . -mindepth 1 -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null
    contents ! -name $marker -exec rm -rf {} +
  fi
  emptied=$?
  stop_pulse
  return $emptied
}
