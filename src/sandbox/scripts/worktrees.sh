# What a repository holds beyond its refs: unfinished operations, linked worktrees and submodules' Git folders.
# `git/export` reads the same in a local sandbox. Where there is none of these, no process is started.

# Tells the host a fact about a path. The kinds are listed in `remote/repo_notes.rs`.
note() { printf '%s %s\0' "$1" "$2" >>"$reply.notes"; }

# Prints the commit of a ref such as CHERRY_PICK_HEAD, if the Git folder keeps it in a reftable and not in a file.
in_reftable() {
  [ -d "$1/reftable" ] || return
  case $2 in CHERRY_PICK_HEAD | REVERT_HEAD | MERGE_AUTOSTASH) git --git-dir="$1" rev-parse -q --verify "$2" ;; *) return 1 ;; esac
}

is_mid_operation() {
  for sign in rebase-merge rebase-apply MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD sequencer BISECT_START; do
    if [ -e "$1/$sign" ] || in_reftable "$1" $sign >/dev/null; then return 0; fi
  done
  return 1
}

# Prints the commits that the lines of some files begin with, after the verb of a to-do list if they have one.
commits_in() {
  within=$1
  shift
  for file; do
    in_reftable "$within" "$file"
    [ ! -f "$within/$file" ] || sed -n -e 's/^pick //' -e 's/^revert //' -e 's/^\([0-9a-f]\{4,\}\)\( .*\)\{0,1\}$/\1/p' "$within/$file" |
      g cat-file --batch-check | sed -n 's/ commit .*//p'
  done
}

# Prints a ref line for each commit on its input that has no ref.
detached() {
  while read -r id; do grep -q "^$id " "$tmp/refs" || echo "$id refs/detached/$id"; done
}

# Prints ref lines for one worktree's autostashes and unfinished operation.
operation_tips() {
  is_mid_operation "$1" || [ -f "$1/MERGE_AUTOSTASH" ] || [ -d "$1/reftable" ] || return 0
  commits_in "$1" rebase-merge/autostash rebase-apply/autostash MERGE_AUTOSTASH | sed 's#.*#& refs/stashes/&#'
  is_mid_operation "$1" || return 0
  note operation .
  commits_in "$1" rebase-merge/orig-head rebase-merge/onto rebase-apply/orig-head rebase-apply/onto MERGE_HEAD \
    CHERRY_PICK_HEAD REVERT_HEAD sequencer/head sequencer/todo BISECT_START | detached
}

# Prints ref lines for the commits that one worktree made on a detached HEAD and then left, unless a ref leads to them.
abandoned_tips() {
  [ -f "$1/logs/HEAD" ] || return 0
  log=$1/logs/HEAD arrived=
  set --
  while read -r from to entry; do
    case $entry in
      # Git names the commit where there is no branch to name.
      *[[:cntrl:]]"checkout: moving from $from "*)
        [ "$from" != "$to" ] || { arrived=${arrived:-$from}; continue; }
        case $from in "${arrived:-$from}" | *[!0-9a-f]*) ;; *) set -- "$@" "$from" ;; esac
        arrived=$to
        ;;
      *[[:cntrl:]]"checkout: moving from "*) arrived=$to ;;
      *) arrived=${arrived:-$from} ;;
    esac
  done <"$log"
  [ $# != 0 ] || return 0
  g rev-list --ignore-missing "$@" --not --all >"$tmp/unreached"
  for id; do grep -x "$id" "$tmp/unreached"; done | detached
}

# Gives Git the index of `record` and the commit `head` in a Git folder of ours, so that it runs no filter that the
# repository names.
become_judge() {
  export GIT_DIR="$tmp/judge" GIT_WORK_TREE=. GIT_INDEX_FILE="$record/index" GIT_OBJECT_DIRECTORY="$common/objects"
  mkdir -p "$GIT_DIR/refs" "$GIT_DIR/info" && echo "${head:-ref: refs/heads/main}" >"$GIT_DIR/HEAD" || return
  # The length of an id tells the repository's format.
  if [ ${#head} = 64 ]; then printf '[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n'; fi >"$GIT_DIR/config"
}

# Whether the index of `record` and the files in a folder are those of the commit `head`, apart from ignored ones.
submodules=unseen
is_clean() (
  [ -n "$head" ] && [ -f "$record/index" ] && ! is_mid_operation "$record" || exit
  become_judge && cd "$1" || exit
  cat "$common/info/exclude" >"$GIT_DIR/info/exclude"
  git -c core.fsmonitor=false status --porcelain -unormal --ignore-submodules=dirty >"$tmp/status" 2>&1 || exit
  [ ! -s "$tmp/status" ] && git -c core.fsmonitor=false -c core.quotePath=false ls-files -v -s >"$tmp/tracked" || exit
  # Git has looked neither into submodules nor at the files that it was told to assume unchanged.
  grep -e '^[^H]' -e '^H 160000' "$tmp/tracked" | while read -r _ _ _ _ path; do
    case $path in \"*) exit 1 ;; esac
    [ $submodules = judged_apart ] && [ -e "$path/.git" ] && continue
    [ ! -e "$path" ] || { [ -d "$path" ] && [ -z "$(ls -A "./$path")" ]; } || exit
  done
)

# Takes the `.git` file of a folder, and notes the verdict on that folder if it is the worktree of `record`.
judge_worktree() {
  [ -f "$1" ] || return
  case $(cat "$1") in gitdir:*/worktrees/"${record##*/}") ;; *) return 1 ;; esac
  place=$(cd "${1%/.git}" && pwd -P) || return
  # A worktree that has no path in the sandbox goes by that of its record.
  case $place in "$real_top"/*) shown=./${place#"$real_top"/} ;; *) shown=$stand_in ;; esac
  if is_clean "$place"; then note clean "$shown"; else note unproved "$shown"; fi
}

# Prints ref lines for the commits of the worktree that `record` describes, and judges its files.
read_worktree() {
  stand_in=$folder/.git/worktrees/${record##*/}
  operation_tips "$record"
  abandoned_tips "$record"
  head=$(git --git-dir="$record" rev-parse -q --verify 'HEAD^{commit}') && echo "$head" | detached
  git --git-dir="$record" for-each-ref --format='%(objectname)' refs/worktree refs/bisect refs/rewritten | detached
  written=$(cat "$record/gitdir")
  case $written in /*) ;; *) written=$record/$written ;; esac
  judge_worktree "$written" && return
  # It may have been moved, or have been made where the sandbox has another path.
  find "$real_top" -name .git -prune -type f | while IFS= read -r written; do judge_worktree "$written"; done
  [ -n "$head" ] && ! is_mid_operation "$record" || note unproved "$stand_in"
}

# Notes the tips in a submodule's Git folder that no remote-tracking branch leads to.
read_module() {
  shown=$folder/.git/${1#"$common"/}
  # A submodule's settings name a working folder, which may be gone.
  set -- --git-dir="$1" --work-tree=.
  if git "$@" rev-list --all --not --remotes >"$tmp/unpublished" && git "$@" for-each-ref --format='%(objectname) %(*objectname)' >"$tmp/tips"; then
    [ -s "$tmp/unpublished" ] || return 0
    git "$@" rev-parse -q --verify HEAD >>"$tmp/tips"
    grep -F -f "$tmp/unpublished" "$tmp/tips" | while read -r id _; do note "$id" "$shown"; done
  else
    note left "$shown"
  fi
}

# Reads the submodules' Git folders below a folder. Their names may have slashes.
read_modules() {
  for module in "$1"/* "$1"/.[!.]*; do
    [ -d "$module" ] && [ ! -L "$module" ] || continue
    if [ -e "$module/HEAD" ] || [ -e "$module/objects/pack" ]; then
      read_module "$module"
      read_modules "$module/modules"
    else
      read_modules "$module"
    fi
  done
}

# Prints ref lines for the commits that no ref leads to, and notes what no bundle carries.
beyond_refs() {
  operation_tips "$git_dir"
  abandoned_tips "$git_dir"
  [ -d "$git_dir/worktrees" ] || [ -d "$git_dir/modules" ] || return 0
  common=$(cd "$git_dir" && pwd -P) real_top=$(cd "$top" && pwd -P)
  for record in "$common"/worktrees/*; do
    [ -d "$record" ] || continue
    read_worktree
    read_modules "$record/modules"
  done
  read_modules "$common/modules"
}
