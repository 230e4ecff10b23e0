# Replies with the repositories at or below the request's `paths` that have work or cannot be judged, one a line.
# The host has the commits in `have`. `git/export/clones.rs` does the same in a local sandbox.
enter
take_request
need find grep sed

has_remote() { grep -q '^\[remote ' "$1/config"; }

# Whether a remote-tracking branch, a tag, the last fetch or a commit of the host's leads to every tip.
is_published() {
  g for-each-ref --format='%(objectname) %(refname)' >"$tmp/refs" || return
  cat "$git_dir/FETCH_HEAD" "$git_dir/shallow" | sed 's/[^0-9a-f].*//' >"$tmp/fetched"
  { beyond_refs | sed 's/ .*//' && cat "$tmp/shared" && present "$tmp/fetched" '^'; } >"$tmp/revs"
  g rev-list -n 1 --stdin --all --not --remotes --tags <"$tmp/revs" >"$tmp/own" && [ ! -s "$tmp/own" ]
}

is_without_work() (
  cd "$1" || exit
  if ! git_dir=$(g rev-parse --git-dir); then
    ! has_remote .git
    exit
  fi
  # A linked worktree is judged with its repository.
  [ ! -e "$git_dir/commondir" ] || exit 0
  present "$tmp/in/have" '^' >"$tmp/shared"
  # What has no tie to any other repository is a program's output, such as a test's fixture.
  [ -s "$tmp/shared" ] || has_remote "$git_dir" || exit 0
  folder=. reply=$tmp/clone
  : >"$reply.notes"
  is_published || exit
  each "$reply.notes" sh -c 'for n; do case $n in "unproved "* | "operation "* | "left "*) exit 1 ;; esac; done' sh || exit
  record=$(cd "$git_dir" && pwd -P) head=$(g rev-parse -q --verify HEAD) submodules=judged_apart
  common=$record
  is_clean .
)

start_pulse
top=$PWD
each "$tmp/in/paths" sh -c 'find "$@" -name .git -prune' sh >"$tmp/clones" 2>/dev/null
while IFS= read -r clone; do
  is_without_work "${clone%/.git}" </dev/null >/dev/null 2>&1 || printf '%s\n' "${clone%/.git}"
done <"$tmp/clones" >"$tmp/with-work"
stop_pulse
answer "$(cat "$tmp/with-work")"
