# Runs one script detached, and passes its streams through files. This file is `job` in a private folder, and its first
# argument names what to do. The host sets:
#   copyback_script   the script
#   copyback_kind     `command` for the caller's command, which outlives the host and never waits for it; else `script`
#   copyback_block    a block's size
#   copyback_blocks   how many blocks of output make a segment
# The folder holds:
#   in.N, eof.N   the Nth piece of input, or the end in its place
#   out.N, err    the output from byte N on, and the standard error
#   pid, janitor  process ids
#   status        the exit status, once all output is written
#   cut, full     a piece of input was damaged; output could not be written
#   polled        the host was here
# The script inherits the environment and the working folder, so only subshells change either.
copyback_folder=${0%/*}

enter() {
  cd "$copyback_folder" || exit
  unset GZIP BLOCK_SIZE LS_BLOCK_SIZE BLOCKSIZE
  napped=0
}

# Naps are short at first. `napped` counts hundredths of a second.
nap() {
  if [ $napped -lt 20 ]; then set -- 0.02 2; else set -- 0.1 10; fi
  sleep "$1" 2>/dev/null || { sleep 1; set -- 1 100; }
  napped=$((napped + $2))
}

# Sets `size`. BusyBox's `wc` would read the whole file.
measure() {
  set -- $(ls -lnd "$1" 2>/dev/null)
  size=${5:-0}
}

# Fails unless this file has $1 bytes.
check() (
  enter
  measure job
  [ "$size" = "$1" ] || { echo "the script was damaged on its way"; exit 1; }
)

# Makes the uploaded file $1 into piece $2 of the input. It has $3 bytes, and the coding $4. A second call does nothing.
take() (
  enter
  [ ! -e "taken.$2" ] || exit
  case $4 in
    both) base64 -d <"$1" | gzip -dc >piece ;;
    gzip) gzip -dc <"$1" >piece ;;
    base64) base64 -d <"$1" >piece ;;
    *) mv -f "$1" piece ;;
  esac && measure piece && [ "$size" = "$3" ] && mv -f piece "in.$2" && : >"taken.$2" || : >cut
  rm -f "$1"
)

# Prints the pieces of input as they come.
feed() (
  enter
  number=0
  while [ -e job ] && [ ! -e exit ] && [ ! -e status ] && [ ! -e eof.$number ]; do
    if [ -e in.$number ]; then
      cat in.$number
      rm -f in.$number
      number=$((number + 1)) napped=0
    else
      nap
    fi
  done
)

# Writes its input to segments, and waits for the host, so that a large reply needs little room.
spool() (
  enter
  at=0 last=none
  while [ -e job ]; do
    dd bs=$copyback_block count=$copyback_blocks iflag=fullblock >out.$at || { : >full; exit; }
    measure out.$at
    [ $size -eq $((copyback_block * copyback_blocks)) ] || break
    before=$last last=$at at=$((at + size)) napped=0
    : >out.$at
    while [ -e out.$before ]; do nap; done
  done
  mv -f exit status
)

# Cleans up after a host that has not come for an hour.
janitor() {
  enter
  seconds=0
  while [ $seconds -lt 3600 ]; do
    sleep 1
    [ -e job ] || exit
    seconds=$((seconds + 1))
    [ ! -e polled ] || { rm -f polled; seconds=0; }
  done
  : >janitor
  cd "$OLDPWD" && end
}

run_script() {
  sh "$copyback_folder/script" 2>"$copyback_folder/err"
  echo $? >"$copyback_folder/exit"
}

work() {
  janitor &
  echo $! >"$copyback_folder/janitor"
  echo $$ >"$copyback_folder/pid"
  printf %s "$copyback_script" >"$copyback_folder/script" || { : >"$copyback_folder/full"; exit; }
  if [ $copyback_kind = script ] && dd count=0 iflag=fullblock; then
    feed | run_script | spool
  else
    feed | { run_script >"$copyback_folder/out.0"; mv -f "$copyback_folder/exit" "$copyback_folder/status"; }
  fi
}

# The script keeps none of the provider's descriptors, for which the provider might wait.
start() {
  if command -v setsid >/dev/null; then
    # The second `setsid` has to fork. Unlike `&`, that does not make the script ignore INT and QUIT.
    setsid setsid sh "$0" work
  else
    (trap '' HUP; exec sh "$0" work) &
  fi </dev/null >/dev/null 2>&1 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
  enter
  until [ -s pid ] || [ $napped -ge 300 ]; do nap; done
}

# Containers often reap no zombies.
is_alive() {
  read -r pid <pid && kill -0 "$pid" || return 1
  read -r line <"/proc/$pid/stat" || return 0
  case ${line##*) } in Z*) return 1 ;; esac
} 2>/dev/null

count_unread() {
  set -- in.*
  if [ -e "$1" ]; then unread=$#; else unread=0; fi
}

# Finds the segment that the host has reached, removes those before it, and sets how much output and errors wait.
look() {
  segment=0 later=
  for file in out.*; do
    [ -e "$file" ] || continue
    if [ "${file#out.}" -gt $out_at ]; then later=yes; elif [ "${file#out.}" -gt $segment ]; then segment=${file#out.}; fi
  done
  for file in out.*; do
    if [ -e "$file" ] && [ "${file#out.}" -lt $segment ]; then rm -f "$file"; fi
  done
  measure out.$segment
  out_size=$((segment + size - out_at))
  measure err
  err_size=$((size - err_at))
}

# Whether the host should hear now, although the script has not ended.
has_news() {
  count_unread
  [ $wish != input ] || [ $unread -ge 2 ] || return 0
  # Looking costs processes, and most scripts end within the first naps.
  [ $napped -eq 0 ] || [ $napped -ge 20 ] || return 1
  look
  [ -z "$later" ] && [ $((out_size + err_size)) -lt $room ] || return 0
  [ $copyback_kind = command ] && [ $napped -gt 0 ] && [ $((out_size + err_size)) -gt 0 ]
}

# Prints $3 bytes of the file $1, from byte $2 on. BusyBox's `tail` would read all that comes before.
part() {
  [ $3 -gt 0 ] || return 0
  dd if="$1" bs=65536 skip=$(($2 / 65536)) count=$(($3 / 65536 + 2)) | tail -c +$(($2 % 65536 + 1)) | head -c $3
} 2>/dev/null

frame() {
  echo "$progress $unread $out_size $err_size"
  part out.$segment $((out_at - segment)) $out_size
  part err $err_at $err_size
}

# Waits for news, and writes a frame to the file `reply`. One of up to `printable` bytes is printed too.
# It succeeds if the host needs nothing more from the folder.
poll() (
  enter
  reply=$1 out_at=$2 err_at=$3 room=$4 patience=$5 wish=$6 coding=$7 printable=$8
  : >polled
  [ "$reply" = reply.1 ] || rm -f reply.*
  until [ -e status ] || [ -e cut ] || has_news || [ $napped -ge $patience ]; do nap; done
  # A script that ends by itself has its status before it dies, and all of its output before its status.
  if is_alive; then progress=running; else progress=killed; fi
  if [ -e status ]; then
    read -r status <status
    progress=ended:$status
  fi
  look
  count_unread
  [ -z "$later" ] && [ $((out_size + err_size)) -le $room ] || progress=running
  [ $err_size -le $room ] || err_size=$room
  [ $out_size -le $((room - err_size)) ] || out_size=$((room - err_size))
  [ ! -e cut ] || progress=cut
  [ ! -e full ] || progress=full
  case $coding in
    both) frame | gzip -1 | base64 ;;
    gzip) frame | gzip -1 ;;
    base64) frame | base64 ;;
    *) frame ;;
  esac >"$reply" || exit
  [ $printable -gt 0 ] && measure "$reply" && [ $size -le $printable ] || exit
  echo "<copyback>$(cat "$reply")</copyback>"
  case $progress in ended:*) ;; *) exit 1 ;; esac
)

# Removes the folder, and ends what serves it.
end() {
  read -r copyback_janitor <"$copyback_folder/janitor"
  copyback_group=
  [ $copyback_kind = command ] || [ -e "$copyback_folder/status" ] || read -r copyback_group <"$copyback_folder/pid"
  # The script may be making a file at this moment.
  rm -rf "$copyback_folder" || rm -rf "$copyback_folder"
  [ -z "$copyback_janitor" ] || kill "$copyback_janitor"
  [ -z "$copyback_group" ] || kill -s TERM -- "-$copyback_group" || kill -TERM "-$copyback_group"
} 2>/dev/null

case $1 in
  poll) shift; ! poll "$@" || end ;;
  *) "$@" ;;
esac
