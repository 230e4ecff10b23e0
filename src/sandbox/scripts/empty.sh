# Emptying the current folder.
need find

contents() { find . -mindepth 1 -maxdepth 1 ! -name lost+found "$@"; }

# The marker stays, so that work that is cut short can be taken up again.
empty() {
  contents ! -name $marker -exec rm -rf {} + 2>/dev/null && return
  find . -mindepth 1 -type d ! -perm -700 -exec chmod u+rwx {} \; 2>/dev/null
  contents ! -name $marker -exec rm -rf {} +
}
