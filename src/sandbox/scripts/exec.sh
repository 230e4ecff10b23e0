# Runs the command in "$@" in a process group of its own, and leaves an exit record once all of that group is dead.
# The host sets `dir`, `owner`, `records` (empty for the marker's folder) and `terminal`.
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
# `--exec-via` may show the folder under another path, and start there.
if ! cd -- "$dir" 2>/dev/null && ! grep -qF "$owner " .copyback-sandbox/id 2>/dev/null; then
  echo "copyback: the command cannot enter the sandbox's folder" >&2
  exit 125
fi
[ -n "$records" ] || records=$PWD/.copyback-sandbox
base=$records/$token
# The command may delete the folder, as `git clean` does.
keep_records() { [ -d "$records" ] || { mkdir "$records" && echo '*' >"$records/.gitignore"; }; }
keep_records && : >"$base.begun" && [ ! -e "$base.stop" ] || exit 125

# The wrapper outlives signals, so that it can record what they did to the command.
trap : HUP INT QUIT PIPE TERM

# A `stop` from another pid namespace can only leave a file.
(
  trap '' HUP INT QUIT
  until [ -s "$base.group" ] || [ ! -e "$base.begun" ]; do kill -0 $$ || exit; nap; done
  read -r group rest <"$base.group"
  until [ -e "$base.stop" ]; do kill -0 $$ || exit; sleep 1; done
  end_group "$group"
) </dev/null >/dev/null 2>&1 &
watcher=$!

start='base=$1; echo "$$ $2 $(sed "s/.*) //" /proc/$$/stat 2>/dev/null | cut -d" " -f20)" >"$base.group" || exit 125; shift 2; exec "$@"'
# The wrapper reads the group's id from an open file, which the command cannot take away.
: >"$base.group" && exec 8<"$base.group" || exit 125
if [ -n "$terminal" ] && [ -t 0 ] || ! command -v setsid >/dev/null 2>&1; then
  set -m 2>/dev/null
  launcher=
else
  launcher=setsid
fi
$launcher sh -c "$start" copyback "$base" "$(world)" "$@" 8<&-
status=$?
read -r group rest <&8
# There is no shell to return to after Ctrl-Z, so the command goes on.
while [ -z "$launcher" ] && [ $status -gt 128 ] && kill -0 "$group" 2>/dev/null; do
  fg >/dev/null
  status=$?
  [ $status -gt 128 ] || break
done
kill -s KILL $watcher 2>/dev/null

[ -z "$group" ] || end_group "$group" || exit 125
if [ -e "$base.stop" ]; then ending=stopped; else ending=exited; fi
keep_records && echo "$ending $status end" >"$base.new" && mv -f "$base.new" "$base.exit"
exit $status
