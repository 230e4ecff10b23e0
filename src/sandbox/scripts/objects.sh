# Keeping those of a reused repository's objects that the host would else send. For repository N the request holds:
#   repo-N.path    its folder
#   repo-N.format  sha1 or sha256
#   repo-N.wanted  the starts of the ids of all the objects that it is to have

# Takes a new folder and a format. From here on, Git works in that folder and reads no one else's settings.
use_own_git_folder() {
  unset GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_COMMON_DIR
  unset GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS GIT_CONFIG_GLOBAL XDG_CONFIG_HOME
  export GIT_DIR="$1" HOME="$1" GIT_CONFIG_NOSYSTEM=1
  mkdir -p "$1/refs" "$1/objects/pack" && echo 'ref: refs/heads/main' >"$1/HEAD" || return
  if [ "$2" = sha256 ]; then printf '[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n'; fi >"$1/config"
}

# Whether a path that starts with a dot is a folder with no link on the way to it.
is_real_folder() { [ "$(cd "$1" && pwd -P)" = "$(pwd -P)${1#.}" ]; }

# Copies the wanted objects from the folder $1 into a new pack. Indexing that pack hashes each of them anew.
repack() {
  [ -z "$(find "$1" ! -type d ! -type f 2>&1)" ] || return
  # These lead to other folders' objects, or speak for objects that may not be there.
  rm -rf "$1/info" "$1"/pack/multi-pack-index* || return
  from=$PWD/$1
  GIT_OBJECT_DIRECTORY=$from git cat-file --batch-check='%(objectname)' <"$ask.wanted" | grep -v ' ' >"$GIT_DIR/found" || return
  GIT_OBJECT_DIRECTORY=$from git pack-objects -q --window=0 --delta-base-offset --stdout <"$GIT_DIR/found" |
    git index-pack --stdin >/dev/null
}

remove_git_folder() {
  rm -rf "$1" || { find "$1" -type d ! -perm -700 -exec chmod u+rwx {} \; && rm -rf "$1"; }
}

# Leaves a `.git` that holds the new pack and nothing else. The reply names the wanted objects that it lacks, and has a
# checksum of the ids that it has.
keep_objects() (
  ask=$tmp/in/repo-$1 reply=$out/repo-$1
  # The dot keeps a name's final newlines.
  folder=$(cat "$ask.path" && echo /.)
  folder=${folder%/.}
  old=$folder/.git/objects
  is_real_folder "$old" || old=./.git/modules/${folder#./}/objects
  is_real_folder "$folder" || exit
  is_real_folder "$old" && use_own_git_folder "$tmp/git-$1" "$(cat "$ask.format")" && repack "$old"
  repacked=$?
  # No later step may meet an object that was not verified.
  [ -w "$folder" ] || chmod u+rwx "$folder"
  remove_git_folder "$folder/.git" && [ $repacked = 0 ] || exit
  git cat-file --batch-check='%(objectname)' <"$ask.wanted" | grep ' ' >"$reply.missing"
  kept=$(git cat-file --batch-check='%(objectname)' --batch-all-objects | git hash-object --stdin) || exit
  mkdir "$folder/.git" && mv "$GIT_DIR/objects" "$folder/.git" && echo "$kept" >"$reply.kept"
)

keep_all_objects() {
  n=0
  while [ -f "$tmp/in/repo-$n.path" ]; do
    keep_objects $n
    n=$((n + 1))
  done
}
