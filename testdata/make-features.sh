#!/bin/sh
# Makes a workspace and a state folder with the files that `make-state.sh` has none of, as the archive $1.
#
# An archive that has been released is never made again: it shows that later versions still open what that one stored.
. "$(dirname "$0")/fixture.sh"
fill ready branch revised exported rescued cut
printf '.env\n' >.gitignore
printf 'copy-in = ".env"\n[profile.careful]\nreview = true\n' >copyback.toml
git init -q --template= -b main
commit first
fill .env
copyback trust -q

# Each run edits the first line of the file that has its name.
start() {
  run=$1
  shift
  copyback stage -q --id "$run" --sandbox "$top/box-$run" "$@" >/dev/null
  edit "$top/box-$run/$run" 1 "from the sandbox"
}

start ready --setup 'echo ran >>.env' --env GIVEN=1 --env HOME
start branch --branch work
copyback restore -q branch
edit ../box-branch/branch 2 "from a second turn"

start revised
edit revised 1 "from the host"
! copyback restore -q revised 2>/dev/null
copyback revise -q revised

start exported --profile careful
! copyback restore -q exported 2>/dev/null
copyback export -q exported ../run.copyback
copyback discard -q --force exported

# The sandbox reverts an uncommitted line of the host's.
edit rescued 20 "from the host"
start rescued
git -C ../box-rescued checkout -q rescued
copyback restore -q rescued 2>/dev/null
copyback discard -q rescued

# A refresh is cut after its look, once the sandbox has loosened a rule.
printf '#!/bin/sh\ncase $3 in *": replace"*) exit 255 ;; esac\nexec "$@"\n' >../link
chmod +x ../link
start cut --via env --no-config
echo '!other' >>../box-cut/.gitignore
copyback restore -q cut
edit cut 20 "from the host"
! copyback refresh -q cut --via "$top/link" --retry-delays none 2>/dev/null

copyback run -q -- true
for file in runs/cut/sent-notes runs/cut/scope-notes runs/ready/copies rescued/rescued/list; do test -f "../state/$file"; done
cd "$top"
rm link
tar --owner=0 --group=0 --numeric-owner -czf "$archive" -- *
