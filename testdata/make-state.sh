#!/bin/sh
# Makes a workspace, its sandboxes and a state folder with a run in each state, as the archive $1.
#
# An archive that has been released is never made again: it shows that later versions still open what that one stored.
# When a format changes, add a new archive beside it.
. "$(dirname "$0")/fixture.sh"
runs='staged running restoring marked review held waiting escalated undone resolved restored'
fill $runs
git init -q --template= -b main
commit first
fill untracked

# Each run edits the first line of the file that has its name.
start() {
  run=$1
  shift
  copyback stage --id "$run" --sandbox "$top/box-$run" "$@" >/dev/null
  (cd "$top/box-$run" && edit "$run" 1 "from the sandbox")
}
fails() { ! copyback "$@" --retry-delays none 2>/dev/null; }

printf '#!/bin/sh\nhead -c 1024 | "$@"\n' >"$top/cut"
chmod +x "$top/cut"
! copyback stage --id staging --sandbox "$top/box-staging" --via "$top/cut" 2>/dev/null
start staged --via env
(cd "$top/box-staged" && edit untracked 1 "from the sandbox")
start running
copyback begin running >/dev/null
start restoring
fails restore restoring --collect 'kill -9 $PPID'
start marked
fails restore marked --before-apply 'kill -9 $PPID'
start review
fails restore review --review
start waiting
start escalated
for n in 1 2 3; do
  ! flock . copyback restore waiting --lock-timeout 0 --retry-delays none 2>/dev/null
  fails restore escalated --via false
done
start undone
copyback restore -q undone
copyback undo -q undone
for run in held resolved; do
  start $run
  edit $run 1 "from the host"
  fails restore $run
done
copyback repair -q resolved --resolved "kept the host's line"
start restored
(cd "$top/box-restored" && git add restored && git commit -qm "From the sandbox")
edit restored 20 "from the host"
copyback restore -q restored

# These runs must do without their sandboxes.
cd "$top"
rm -rf cut box-held box-review box-undone box-marked box-waiting
tar --owner=0 --group=0 --numeric-owner -czf "$archive" -- *
