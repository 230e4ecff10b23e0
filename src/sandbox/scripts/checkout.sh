# Having Git write files from a pack, and build the index. For repository N, the folder `$work/repo-N` holds:
#   path                       its folder
#   config, commit             its format, and the commit that it has checked out
#   edits                      where its index differs from that commit
#   skipped, assumed, announced  the paths with each flag
#   files-MASK                 the paths to write under that umask
#   objects/pack/*, thin       what it gains: whole packs, or one with deltas against what it has
#   keeps-index                present if the stats in its old index can be trusted
#
# That folder is the only Git folder that Git is shown. No setting, attribute or hook of the sandbox's has a say, so
# each file gets the bytes of its blob. The host sets `pace`: the seconds between two signs of life.

# Runs a function for each repository, in a shell of its own. Fails if any run does.
each_repo() {
  n=0 failures=0
  while [ -f "$work/repo-$n/path" ]; do
    repo=$work/repo-$n
    # The dot keeps a name's final newlines.
    folder=$(cat "$repo/path" && echo /.)
    ("$@") </dev/null || failures=1
    n=$((n + 1))
  done
  return $failures
}

isolate_git() {
  unset GIT_CONFIG GIT_CONFIG_PARAMETERS GIT_CONFIG_COUNT GIT_COMMON_DIR GIT_ATTR_SOURCE GIT_INDEX_VERSION
  unset GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS GIT_ICASE_PATHSPECS GIT_ALTERNATE_OBJECT_DIRECTORIES
  export HOME="$repo" XDG_CONFIG_HOME="$repo" GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1
  export GIT_DIR="$repo" GIT_WORK_TREE=. GIT_INDEX_FILE="$repo/index" GIT_OBJECT_DIRECTORY="$repo/objects"
  export GIT_LITERAL_PATHSPECS=1
  [ ! -d .git/objects ] || export GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects
}

# Runs `git update-index` with some flags on the list $1, if that has any paths.
update_index() {
  list=$1
  shift
  [ ! -s "$list" ] || git update-index -z "$@" <"$list"
}

# Makes the new index, and changes nothing outside `$repo`.
prepare_repo() {
  mkdir -p "$repo/refs" "$repo/info" "$repo/objects/pack" && echo 'ref: refs/heads/main' >"$repo/HEAD" || return
  echo '* -text -crlf -eol -ident -filter !working-tree-encoding' >"$repo/info/attributes" || return
  cd "$folder" 2>/dev/null || cd "$repo" || return
  isolate_git
  [ ! -f "$repo/thin" ] || git index-pack --stdin --fix-thin <"$repo/thin" >/dev/null || return
  read -r commit <"$repo/commit"
  is_old=
  # The old index knows the files that stay. Its time says which of them it may be wrong about.
  if [ -f "$repo/keeps-index" ] && [ -f .git/index ] && cp -p .git/index "$repo/index" && git read-tree -i --reset "$commit"; then
    is_old=yes
  else
    rm -f "$repo/index" && git read-tree "$commit" || return
  fi 2>/dev/null
  update_index "$repo/edits" --index-info || return
  for files in ${is_old:+"$repo"/files-*}; do update_index "$files" --no-skip-worktree --stdin || return; done
  : >"$repo/prepared"
}

# Passes its arguments on to `git checkout-index`, which writes over nothing.
write_files() {
  for files in "$repo"/files-*; do
    [ ! -f "$files" ] || (umask "${files##*-}" && exec git checkout-index -z "$@" --stdin <"$files") || return
  done
}

# Writes the files into the folder $1 instead of their places.
rehearse_repo() {
  mkdir -p "$1/$folder" && prepare_repo || return
  # The lists' umasks are left aside, since here they would apply to folders too.
  for files in "$repo"/files-*; do
    [ ! -f "$files" ] || git checkout-index -z --prefix="$1/${folder%.}" --stdin <"$files" || return
  done
}

# Git takes a pack for whole once it has an index.
place_packs() {
  for file in "$repo"/objects/pack/*.promisor "$repo"/objects/pack/*.pack "$repo"/objects/pack/*.idx; do
    [ ! -f "$file" ] || { rm -rf "$folder/.git/objects/pack/${file##*/}" && mv "$file" "$folder/.git/objects/pack"; } || return
  done
}

check_out_repo() {
  [ -f "$repo/prepared" ] && cd "$folder" || return
  isolate_git
  # This comes first, so that only the files which came by themselves are read.
  git update-index -q --ignore-submodules --refresh >/dev/null
  write_files -u
}

# Puts the index in its place, unless there was a commit after the time of the file $1. Prints its listing's checksum.
place_index() {
  {
    [ -f "$repo/prepared" ] && cd "$folder" && isolate_git &&
      each "$repo/announced" git add -N -f -- &&
      update_index "$repo/assumed" --assume-unchanged --stdin &&
      update_index "$repo/skipped" --skip-worktree --stdin &&
      git ls-files -z -s -v | $sum >"$repo/sum" &&
      tail -c 20 "$repo/index" >"$repo/copyback-index" && chmod 644 "$repo/index" &&
      [ -z "$(find .git/HEAD .git/refs/heads .git/packed-refs -newer "$1")" ] &&
      { [ ! -d .git/index ] || rm -rf .git/index; } && rm -rf .git/copyback-index &&
      mv -f "$repo/index" "$repo/copyback-index" .git
  } >/dev/null 2>&1 && cat "$repo/sum" || echo failed
}

# Runs a command that prints nothing for long. For as long as files appear, the host hears that it is alive.
with_signs_of_life() {
  : >"$work/heard" || return
  (
    top=$PWD waited=0
    cd / && while sleep 1 >/dev/null && [ -d "$work" ]; do
      waited=$((waited + 1))
      [ $((waited % pace)) = 0 ] && [ -n "$(find "$top/." "$work" -newer "$work/heard" | sed 1q)" ] || continue
      : >"$work/heard" && echo "copyback-alive-$nonce"
    done
  ) </dev/null 2>/dev/null &
  pulse=$!
  "$@"
  set -- $?
  { kill -9 $pulse && wait $pulse; } 2>/dev/null
  return "$1"
}
