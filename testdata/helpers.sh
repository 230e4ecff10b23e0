# Shorthand for the shell snippets in the tests.
set -eu

# Writes files of twenty numbered lines, each line naming its file.
fill() {
  for file; do
    mkdir -p "$(dirname "$file")"
    for n in $(seq 20); do echo "line $n of $file"; done >"$file"
  done
}

# edit FILE N TEXT replaces line N, keeping the file's inode and mode.
edit() {
  edited=$(awk -v n="$2" -v text="$3" '{ print NR == n ? text : $0 }' "$1")
  printf '%s\n' "$edited" >"$1"
}

# Commits everything.
commit() {
  git add -A
  git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m "${1:-work}"
}

# Makes the current folder a repository with one commit on main.
repo() {
  # A second `git init` makes Git 2.56 forget that a repository has a reftable.
  [ -d .git/reftable ] || git init -q -b main
  commit first
}

# Fails unless Git sees no change and no damage.
clean() {
  test -z "$(git status --porcelain)" || { git status --short >&2; return 1; }
  git fsck --no-dangling >&2
}
