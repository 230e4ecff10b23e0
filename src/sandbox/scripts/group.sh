# Watching and ending a command's process group. The host sets `token`, which names the invocation's files:
#   TOKEN.begun  the wrapper ran
#   TOKEN.group  the group's id, and where that id means something
#   TOKEN.stop   someone asked for it to end
#   TOKEN.late   its timeout did
#   TOKEN.ping   someone asked whether it lives
#   TOKEN.exit   the exit record, written once the whole group is dead

nap() { sleep 0.05 2>/dev/null || sleep 1; }

# Process ids mean the same only within one boot and one namespace.
world() { echo "$(cat /proc/sys/kernel/random/boot_id 2>/dev/null || uname -n)/$(readlink /proc/$$/ns/pid 2>/dev/null)"; }

# Whether group $1 has a process that is not a zombie. Containers often reap none.
# It also runs in a trap, where a bare `return` gives the status from before the trap.
alive() {
  [ -r /proc/$$/stat ] || { kill -0 "-$1" || kill -0 "$1"; return $?; }
  kill -0 "-$1" || [ -d "/proc/$1" ] || return 1
  wanted=$1
  for file in /proc/[0-9]*/stat; do
    read -r line <"$file" || continue
    set -- ${line##*) }
    if [ "$1" != Z ] && { [ "$3" = "$wanted" ] || [ "$file" = "/proc/$wanted/stat" ]; }; then return 0; fi
  done
  return 1
} 2>/dev/null

# Asks the group to end, then insists. Fails if it lives on.
end_group() {
  for signal in TERM KILL; do
    alive "$1" || return 0
    { kill -s $signal -- "-$1" || kill "-$signal" "-$1" || kill -s $signal "$1"; kill -s CONT "$1"; } 2>/dev/null
    tries=0
    while [ $tries -lt 60 ] && alive "$1"; do nap; tries=$((tries + 1)); done
  done
  ! alive "$1"
}
