# Claims the folder for a run, changing nothing unless it can. The host sets:
#   existing         refuse, keep, replace or reuse
#   reused           set if the run has reused its folder, which is then never emptied
#   default_name     the scratch folder's name, if `dir` is empty
#   evicted          the marker of another run whose files may be overwritten; its epoch may have risen since
#   tools            the utilities that the run will need
#   workspace        the workspace's path on the host
#   workspace_stat   its device, inode and mtime, which show whether this side sees the same folder
#   state            the state folder's path on the host
#   state_stat       its device and inode
#   "$@"             the folders that hold the workspace's history, each followed by its device and inode
need $tools
# Without these, a folder that holds files would pass for empty.
[ "$(cd / && find . -mindepth 0 -maxdepth 0 2>/dev/null)" = . ] || refuse missing 'find -mindepth -maxdepth'
[ -z "$tools" ] || [ "$(printf 'a b\0' | xargs -0 sh -c 'echo "$0"' 2>/dev/null)" = 'a b' ] || refuse missing 'xargs -0'
mask=022
[ -n "$dir" ] || dir=${TMPDIR:-/tmp}/$default_name mask=077
resolve_dir

is_workspace() { [ "$(stat_of "$1" %d:%i:%Y %d:%i:%m)" = "$workspace_stat" ]; }
case $workspace/ in "$dir"/*) ! is_workspace "$workspace" || refuse path overlap ;; esac
case $state/ in "$dir"/*) [ "$(stat_of "$state" %d:%i %d:%i)" != "$state_stat" ] || refuse path state ;; esac
while [ $# -gt 1 ]; do
  case $1/ in "$dir"/*) [ -z "$dir" ] || [ "$(stat_of "$1" %d:%i %d:%i)" != "$2" ] || refuse path history ;; esac
  shift 2
done
above=$dir
while [ -n "$above" ]; do
  ! is_workspace "$above" || refuse path overlap
  above=${above%/*}
done
[ -n "$dir" ] || refuse path root

refuse_home() { [ "$dir" != "$HOME" ] && ! [ "$dir" -ef "$HOME" ] 2>/dev/null || refuse path root; }
[ "$existing" != reuse ] || refuse_home

if [ -d "$dir" ]; then
  enter
  claim=contents
  if [ -n "$ours" ]; then
    claim=same
    case $existing/$reused in reuse/* | */yes) claim=adopted ;; keep/*) ;; *) empty || refuse failed rm ;; esac
  elif [ -n "$(contents -print)" ]; then
    case $existing/$found in refuse/* | */"${evicted% *} "*) ;; */"copyback-1 "*) answer "occupied $found" ;; esac
    case $existing in
      keep) claim=staged_paths ;;
      replace) refuse_home; empty || refuse failed rm ;;
      reuse) claim=adopted; rm -rf $marker || refuse failed rm ;;
      *) refuse not-empty ;;
    esac
  fi
else
  mkdir -p "${dir%/*}/" && make_folder $mask "$dir" || refuse path unwritable
  enter
  claim=folder
fi
case $existing/$claim in reuse/folder | reuse/contents) claim=vacant ;; esac
mark "$epoch" || refuse path unwritable
if has git-lfs; then lfs=lfs; else lfs=none; fi
gzip=
[ -z "$tools" ] || gzip=$({ echo gzip | gzip | gzip -dc; } 2>/dev/null)
[ "$gzip" = gzip ] || gzip=none
version=$(git --version 2>/dev/null </dev/null)
version=${version#git version }
answer "$claim $lfs $gzip ${version%%[!0-9.]*} $(identity)
$dir"
