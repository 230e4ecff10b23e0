# Exporting the repositories that the request names. For repository N it holds:
#   repo-N.path   its folder
#   repo-N.known  the ref lines that the host knows; while they hold, no bundle is made
#   repo-N.have   tips whose history the host has
#   repo-N.also   a commit to include if it is still here
for name in GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR GIT_NAMESPACE; do unset $name; done
export GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0

# Naming the Git folder keeps Git from finding one further up, and from minding who owns it.
g() { git --git-dir=.git -c core.fsmonitor=false -c core.bigFileThreshold=32m "$@"; }

# Prints the objects in a list that the repository has.
present() {
  [ ! -s "$1" ] || g cat-file --batch-check <"$1" | sed -n "/ missing\$/!s/^\\([0-9a-f]*\\) .*/$2\\1/p"
}

# Prints the number and total length of the branches and tags among some lines, but for symbolic ones.
measure_refs() (
  set -f
  IFS='
'
  count=0 length=0
  for line in $(cat "$1"); do
    line=${line% }
    case $line in *' '*' '*) ;; *' refs/heads/'* | *' refs/tags/'*) count=$((count + 1)) length=$((length + ${#line})) ;; esac
  done
  echo $count $length
)

# Says what a `.git` is that Git does not take for a repository.
name_damage() {
  if [ -f .git ] && grep -q '^gitdir:.*/worktrees/[^/]*$' .git; then echo worktree
  elif [ -L .git ]; then echo unusable
  elif [ ! -d .git ]; then echo hollow
  elif [ -x .git ] && { [ ! -e .git/objects ] || [ -z "$(find .git/objects ! -type d 2>&1)" ]; }; then echo hollow
  else echo unusable; fi
}

# Prints the lines of a bundle that come before its refs.
bundle_opening() {
  case $(g config --local extensions.objectformat) in
    sha256) printf '# v3 git bundle\n@object-format=sha256\n' ;;
    *) echo '# v2 git bundle' ;;
  esac
}

# Prints a pack of the revisions in `$tmp/revs`. That of a partial clone leaves out what the clone lacks.
pack_revs() {
  set -- "$git_dir"/objects/pack/*.promisor
  if [ -e "$1" ]; then
    note partial .
    g rev-list --objects --missing=allow-any --stdin <"$tmp/revs" >"$tmp/objects" &&
      g pack-objects -q --delta-base-offset --stdout <"$tmp/objects"
  else
    g pack-objects -q --revs --thin --delta-base-offset --stdout <"$tmp/revs"
  fi
}

# Sends the patterns of a sparse checkout, under the name of its mode.
send_sparse_setup() {
  [ -f "$git_dir/info/sparse-checkout" ] && [ "$(g config --bool core.sparseCheckout)" = true ] || return 0
  if [ "$(g config --bool core.sparseCheckoutCone)" = true ]; then mode=cone; else mode=sparse; fi
  cat "$git_dir/info/sparse-checkout" >"$reply.$mode"
}

# Runs in the repository's folder, and prints what became of it.
export_repo() {
  ask=$tmp/in/repo-$1 reply=$out/repo-$1
  [ -e .git ] || [ -L .git ] || { echo missing; return; }
  if ! has git; then
    # Staging writes no reflog, and no loose ref but symbolic ones, so without either nothing was committed.
    if [ -f "$ask.known" ] && [ -f .git/HEAD ] && [ ! -e .git/logs ] && [ ! -e .git/worktrees ] &&
      [ -z "$(find .git/refs -type f -exec grep -v '^ref: ' {} +)" ]; then
      sed -n 's/^ref: //p' .git/HEAD >"$reply.branch" && echo found
    else
      echo unread
    fi
    return
  fi
  git_dir=$(g rev-parse --git-dir 2>/dev/null) || { name_damage; return; }
  [ ! -e "$git_dir/commondir" ] || { echo worktree; return; }
  if tip=$(g rev-parse -q --verify HEAD 2>/dev/null) && ! g cat-file -e "$tip" 2>/dev/null; then echo unusable; return; fi
  g symbolic-ref -q HEAD >"$reply.branch" 2>/dev/null
  g for-each-ref --format='%(objectname) %(refname) %(symref)' >"$tmp/refs" 2>"$tmp/warnings" || { echo unusable; return; }
  if [ -s "$tmp/warnings" ] && grep broken "$tmp/warnings" | grep -qv '/HEAD$'; then note left "$folder/.git/refs"; fi
  [ ! -d "$git_dir/reftable" ] || note reftable .
  [ ! -e "$git_dir/rebase-apply/applying" ] || note left "$folder/.git/rebase-apply"
  {
    # A symbolic ref is followed by its target, and is dropped by that.
    sed -e '/ $/!d' -e 's/ $//' -e 's#^\([0-9a-f]*\) refs/stash$#\1 refs/stashes/\1#' "$tmp/refs"
    [ -z "$tip" ] || echo "$tip HEAD"
    [ ! -f "$git_dir/logs/refs/stash" ] || sed 's#^[0-9a-f]* \([0-9a-f]*\) .*#\1 refs/stashes/\1#' "$git_dir/logs/refs/stash"
    [ ! -d "$git_dir/reftable" ] || g rev-list --walk-reflogs refs/stash -- | sed 's#.*#& refs/stashes/&#'
    beyond_refs
  } 2>/dev/null | sort -u >"$tmp/lines"
  # A line that a filter dropped would read as "nothing new".
  [ "$(measure_refs "$tmp/refs")" = "$(measure_refs "$tmp/lines")" ] || { echo garbled; return; }
  read_index 2>/dev/null
  [ ! -f "$git_dir/info/exclude" ] || cat "$git_dir/info/exclude" >"$reply.exclude"
  [ -f "$ask.known" ] || send_sparse_setup
  if [ -f "$ask.known" ] && [ "$(cat "$ask.known")" = "$(cat "$tmp/lines")" ]; then echo found; return; fi

  [ ! -f "$git_dir/shallow" ] || cat "$git_dir/shallow" >"$reply.shallow"
  { sed 's/ .*//' "$tmp/lines" && present "$ask.also" && present "$ask.have" '^'; } >"$tmp/revs"
  if { bundle_opening && cat "$tmp/lines" && echo && pack_revs; } >"$reply.bundle"; then
    echo found
  else
    rm -f "$reply.bundle"
    if g fsck --no-dangling >/dev/null 2>&1; then echo failed; else echo unusable; fi
  fi
}

export_repos() {
  n=0 top=$PWD
  while [ -f "$tmp/in/repo-$n.path" ]; do
    # The dot keeps a name's final newlines.
    folder=$(cat "$tmp/in/repo-$n.path" && echo /.)
    (if cd "$folder" 2>/dev/null; then export_repo $n; else echo missing; fi) >"$out/repo-$n.status"
    n=$((n + 1))
  done
}
