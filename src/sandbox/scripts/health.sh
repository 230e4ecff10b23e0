# What shows whether the sandbox's file system has lost writes. The host sets:
#   canary       the name of a canary to leave in place of all others, or nothing
#   known_boot   and known_mount: the names that it has from the last survey
check_health() {
  # A canary that holds no whole line was never written out.
  [ -L $marker ] || for file in $marker/id $marker/canary-*; do
    [ ! -f "$file" ] || [ ! -r "$file" ] || read -r line <"$file" || : >"$out/broken"
  done

  boot= mount=
  read -r boot </proc/sys/kernel/random/boot_id
  # Linux makes a file system's folder in /sys anew, with another inode, each time that it is mounted from its disk.
  device=$(stat -c %d .) &&
    mount=$(cd -P "/sys/dev/block/$((device >> 8 & 4095)):$((device & 255 | device >> 12 & 1048320))" &&
      exec stat -c %i "/sys/fs/ext4/${PWD##*/}" "/sys/fs/xfs/${PWD##*/}" "/sys/fs/f2fs/${PWD##*/}")
  echo "$boot $mount" >"$out/volume"

  if [ -n "$canary" ] && [ -n "$ours" ]; then
    rm -f $marker/canary-*
    echo alive >"$marker/$canary" || rm -f "$marker/$canary"
  elif [ "$boot $mount" != "$known_boot $known_mount" ]; then
    eval "find ./$marker -maxdepth 1 -name 'canary-*' $describe" >"$out/canaries"
  fi
}

# Describes two new files. The change time of `now` is the sandbox's own idea of now, and the two modes show whether
# the volume keeps exec bits.
describe_probes() {
  probes=./now
  case $tmp in "$PWD"/*) ! has chmod || probes="./now ./program" ;; esac
  cd "$tmp" && : >now && : >program || return
  [ "$probes" = ./now ] || chmod 755 program 2>/dev/null
  eval "find $probes $describe"
}
