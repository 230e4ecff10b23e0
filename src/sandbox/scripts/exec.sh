# Runs the command in "$@" in a process group of its own, and leaves an exit record once all of that group is dead.
# The host sets `dir`, `owner`, `records` (empty for the marker's folder), `terminal`, `copyback_subfolder` and
# `copyback_seconds`, the timeout, which is empty if there is none. If it sets `copyback_opening`, the record is also
# printed, after that text, and `relay.rs` takes it out of the output. `copyback_env` is for the command's first words.
[ -z "$copyback_env" ] || export copyback_env
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES \
  GIT_NAMESPACE GIT_PREFIX GIT_IMPLICIT_WORK_TREE GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH GIT_CONFIG
marked() { grep -qF "$1 " .copyback-sandbox/id 2>/dev/null; }
# `--exec-via` may show the folder under another path, and start there.
cd -- "$dir" 2>/dev/null && ! marked copyback-1 || marked "$owner" || {
  echo "copyback: the command cannot enter the sandbox's folder" >&2
  exit 125
}
[ -n "$records" ] || records=$PWD/.copyback-sandbox
base=$records/$token
# Git must not look for a repository above the folder. The dot keeps a name's final newlines.
copyback_above=$(cd -P .. 2>/dev/null && printf %s. "$PWD") || copyback_above=${PWD%/*}/.
copyback_above=${copyback_above%.}
copyback_link=
case $copyback_above in *:*)
  # Git splits the list at colons, but follows links.
  if [ -d /proc/$$/cwd ]; then
    copyback_above=/proc/$$/cwd/..
  elif ln -s "$copyback_above" "/tmp/copyback-above-$token"; then
    copyback_link=/tmp/copyback-above-$token
    copyback_above=$copyback_link
  fi
esac
export GIT_CEILING_DIRECTORIES="$copyback_above${GIT_CEILING_DIRECTORIES:+:$GIT_CEILING_DIRECTORIES}"
trust_folder
# The command may delete the folder, as `git clean` does.
keep_records() { [ -d "$records" ] || { mkdir "$records" && echo '*' >"$records/.gitignore"; }; }
record() {
  keep_records && echo "$1 $2 end" >"$base.new" && mv -f "$base.new" "$base.exit" || return 1
  [ -z "$copyback_opening" ] || printf '%s^' "$copyback_opening$1 $2 end"
}
record_stop() { if [ -e "$base.late" ]; then record timed_out "$1"; else record stopped "$1"; fi; }
keep_records && : >"$base.begun" || exit 125
[ ! -e "$base.stop" ] || { record stopped none; exit 125; }
# A canary is as unsynced as the command's files, so a power cut that harms those shows in it.
canaries=$PWD/.copyback-sandbox
canary() {
  [ -d "$canaries" ] && [ ! -L "$canaries" ] || return 0
  set -- "$canaries/canary-$token.$1"
  # A confined command may have left a link or a pipe under this name.
  [ -L "$1" ] || [ -e "$1" ] || echo alive >"$1" || rm -f "$1"
}
canary began 2>/dev/null
# The group's id is read from open files, which the command cannot take away.
: >"$base.group" && exec 7<"$base.group" 8<"$base.group" || exit 125

# The wrapper outlives signals, so that it can record what they did to the command.
trap : HUP INT QUIT PIPE TERM

# From another pid namespace, `stop` and the question whether the command lives can only leave a file.
# The timeout is kept here too, since the host may be dead, or unable to make a second call.
(
  trap '' HUP INT QUIT
  # A `sleep` that outlives this shell in the sandbox's folder would keep that from being recycled.
  cd /
  until read -r group rest <&7; do kill -0 $$ || exit; nap 7<&- 8<&-; done
  # A `sleep` outlives this shell, and on FUSE or NFS its open files would keep the folder from being removed.
  exec 7<&- 8<&-
  until [ -e "$base.stop" ]; do
    kill -0 $$ || alive "$group" || exit
    [ ! -e "$base.ping" ] || rm -f "$base.ping"
    if [ "$copyback_seconds" = 0 ]; then
      keep_records && true >"$base.late" && true >"$base.stop"
      break
    fi
    [ -z "$copyback_seconds" ] || copyback_seconds=$((copyback_seconds - 1))
    sleep 1
  done
  end_group "$group" && ! alive $$ && [ ! -e "$base.exit" ] && record_stop none
) </dev/null >/dev/null 2>&1 &
watcher=$!

# Only the command writes to standard error: a shell would add "Terminated" there.
exec 9>&2 2>/dev/null
choose_launcher

start='exec 2>&9 9>&-
echo "$$ $2 $(sed "s/.*) //" /proc/$$/stat 2>/dev/null | cut -d" " -f20)" >"$1.group" || exit 125
[ -z "$3" ] || cd "./$3" 2>/dev/null || { echo "copyback: the sandbox has no folder $3 to start in" >&2; exit 125; }
shift 3
exec "$@"'

finish() {
  exec 2>/dev/null
  kill -s KILL $watcher
  [ -n "$group" ] || read -r group rest <&8
  [ -z "$group" ] || end_group "$group" || exit 125
  canary ended
  [ -z "$copyback_link" ] || rm -f "$copyback_link"
  if [ -e "$base.stop" ]; then record_stop $status; else record exited $status; fi
  exit $status
}

# There is no shell to return to after Ctrl-Z, so the command goes on. Bash would leave a loop here.
resume() {
  [ $status -gt 128 ] && kill -0 "$group" 2>/dev/null || return 0
  status=130
  fg >/dev/null
  status=$?
  resume
}

# When Ctrl-C kills its job, bash drops the rest of the script. That leaves this trap, and this status.
status=130 group=
trap finish EXIT
eval "$copyback_inherited"' $launcher sh -c "$start" copyback "$base" "$(world)" "$copyback_subfolder" "$@" 7<&- 8<&-'
status=$?
read -r group rest <&8
[ -n "$launcher" ] || resume
