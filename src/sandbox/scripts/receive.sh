# Taking a tar from standard input. The host sets `packing` to gzip if it is compressed.

can_receive() { [ -z "$packing" ] || has gzip; }

# Unpacks it into the folder $1. Only gzip can tell whether the bytes were damaged, and it does so by the file $2.
receive() {
  [ -n "$packing" ] || { untar "$1" -xmof; return; }
  { gzip -dc || : >"$2"; } | { untar "$1" -xmof && cat >/dev/null; } || exit
  [ ! -e "$2" ] || { rm -f "$2" && refuse cut; }
}
