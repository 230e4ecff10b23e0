# Runs a snippet of the host's or an agent's work. Each line is entered in "$TOP/written" after it is written, and
# before it is removed, so that a writer that is killed never leaves the test expecting too much.
set -eu

wrote() { echo "+ $1" >>"$TOP/written"; }

# rewrite FILE FILTER... replaces a file in one step.
rewrite() {
  file=$1
  shift
  "$@" <"$file" >"$TOP/new.$$"
  mv "$TOP/new.$$" "$file"
}

# insert LINE FILE N adds a line after the Nth.
insert() {
  rewrite "$2" awk -v line="$1" -v after="$3" 'NR == after + 1 { print line } { print }'
  wrote "$1"
}

# create LINE FOLDER makes a file of one line.
create() {
  mkdir -p "$2"
  echo "$1" >"$2/$1txt"
  wrote "$1"
}

spread() {
  insert "$1" file1 4
  insert "$2" file2 12
  create "$3" folder
  create "$4" "folder/$4d"
  create "$5" .
}

retract() {
  echo "- $1" >>"$TOP/written"
  for file in $(grep -lF "$1" file1 file2 ./*.txt 2>/dev/null); do
    rewrite "$file" awk -v line="$1" '$0 != line'
  done
}

# Resolves each conflict by dropping only its markers.
keep_both_sides() {
  for file in $(grep -l '^<<<<<<< ' file1 file2 2>/dev/null); do
    rewrite "$file" grep -v -e '^<<<<<<< ' -e '^=======$' -e '^>>>>>>> '
  done
}

commit() {
  git add -A
  git commit -q --allow-empty -m work "$@"
}

# Leaves traces that are no work, and so do not keep a sandbox from being dropped.
litter() {
  for folder in . folder; do
    [ ! -d $folder ] || echo litter >$folder/litter.private
  done
  chmod 400 file1
  git config litter.key value
  echo litter | git hash-object -w --stdin
}

# Stays until it is stopped, or the test ends.
linger() {
  : >"$TOP/lingering"
  while [ -d "$TOP" ]; do sleep 1; done
}

# A stash that does not apply cleanly leaves its markers in the files, and is kept.
unstash() { git stash pop -q || git reset -q; }

# rebase LINE replays the last commits on a new one that adds this line. It spares merges, whose own changes Git drops.
rebase() {
  base=HEAD
  for _ in 1 2; do
    [ "$(git rev-list --parents -1 $base | wc -w)" -ne 2 ] || base=$base^
  done
  blob=$(echo "$1" | git hash-object -w --stdin)
  tree=$({ git ls-tree $base && printf '100644 blob %s\t%s\n' "$blob" "$1txt"; } | git mktree)
  # A commit may add a file that is now untracked, which would stop the rebase.
  stashes=$(git stash list)
  git stash -q -u
  git rebase -q "$(git commit-tree -p $base -m upstream "$tree")"
  [ "$stashes" = "$(git stash list)" ] || unstash
  wrote "$1"
}

stash_away() {
  echo "$1" >"$1txt"
  git stash push -q -u -- "$1txt"
  echo "~ $1" >>"$TOP/written"
}

commit_in_worktree() {
  git worktree add -q --detach "$1private"
  (cd "$1private" && echo "$1" >"$1txt" && commit)
  echo "~ $1" >>"$TOP/written"
}

# Leaves a new line, and all other uncommitted work, in the autostash of a rebase that has stopped.
stop_in_rebase() {
  create "$1" .
  git add "$1txt"
  GIT_SEQUENCE_EDITOR='echo break >' git rebase -q -i --autostash HEAD
}

# Prints the lines that each stash adds.
stashed() {
  for stash in $(git stash list --format=%H); do
    git stash show -p -u "$stash" | sed -n 's/^+//p'
  done
}

eval "$1"
