# What the command's wrapper must do differently from one image or volume to the next. The host sets
# `copyback_foreground` if it has the terminal on its standard input, and is in the foreground there.

# Git refuses a repository in a folder that belongs to another user, as a mounted volume often does. The exception
# lives in the command's environment, after any settings that are there already.
trust_folder() {
  [ ! -O . ] || { [ -e .git ] && [ ! -O .git ]; } || return 0
  copyback_top=$(pwd -P && echo .)
  for copyback_safe in "${copyback_top%??}" "${copyback_top%??}/*"; do
    case $GIT_CONFIG_COUNT in "" | *[!0-9]*) GIT_CONFIG_COUNT=0 ;; esac
    export "GIT_CONFIG_KEY_$GIT_CONFIG_COUNT=safe.directory" "GIT_CONFIG_VALUE_$GIT_CONFIG_COUNT=$copyback_safe"
    export GIT_CONFIG_COUNT=$((GIT_CONFIG_COUNT + 1))
  done
}

# Arranges for the command to get a process group of its own: by the words in `launcher`, or else by job control.
choose_launcher() {
  launcher=
  if [ -n "$terminal" ] && [ -t 0 ]; then
    lend_terminal
  elif command -v setsid >/dev/null; then
    launcher=setsid
  elif perl -MPOSIX -e 1 </dev/null; then
    launcher='perl -MPOSIX -e setsid;exec@ARGV --'
  elif [ -n "$copyback_foreground" ] && [ -t 0 ]; then
    # A job in the background would be stopped as soon as it read the terminal.
    lend_terminal
  elif [ -n "$copyback_foreground$BASH_VERSION" ] || ! (: </dev/tty); then
    # Other shells would wait here until they are in their terminal's foreground.
    set -m
  fi
}

lend_terminal() {
  # Bash hands over the terminal through its standard error.
  exec 2>&0
  set -m
}
