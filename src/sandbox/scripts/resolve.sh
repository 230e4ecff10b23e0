# Makes `dir` absolute, with no link in the part of it that exists.
resolve_dir() {
  case $dir in
    "~/"*) dir=$HOME/${dir#"~/"} ;;
    /*) ;;
    *) dir=$PWD/$dir ;;
  esac
  above=$dir rest=
  while [ ! -d "$above" ]; do
    [ ! -e "$above" ] && [ ! -L "$above" ] || refuse path not-a-folder
    case ${above##*/} in ..) refuse path not-a-folder ;; "" | .) ;; *) rest=/${above##*/}$rest ;; esac
    above=${above%/*}
    [ -n "$above" ] || above=/
  done
  dir=$(cd -- "$above" && pwd -P) || refuse path not-a-folder
  dir=${dir%/}$rest
}
