#!/bin/sh
# Makes a workspace whose restore was killed just before its commit point, as the archive $1. It needs strace.
#
# An archive that has been released is never made again: it shows that later versions still roll its journal back.
. "$(dirname "$0")/fixture.sh"
fill edited tool old/file
ln -s edited link
git init -q --template= -b main
commit first
copyback stage --id crash --sandbox "$top/box" >/dev/null

cd "$top/box"
edit edited 1 "from the sandbox"
chmod +x tool
rm -r old
fill new/file
ln -sf tool link
commit second

cd "$top/host"
! strace -f -o /dev/null -P receipt -e inject=renameat,renameat2:error=EIO:signal=KILL copyback restore crash
test -f .git/copyback-txn/journal
tar --owner=0 --group=0 --numeric-owner -czf "$archive" .
