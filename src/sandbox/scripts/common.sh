# What every script but the command's wrapper starts with. The host sets:
#   nonce     frames the reply, so that banners and other noise can be told from it
#   dir       the sandbox's folder
#   owner     the marker's line, up to its epoch
#   epoch     the lowest epoch of a current marker
#   coding    gzip or plain
#   armor     base64, if the reply must be text
LC_ALL=C
export LC_ALL COPYFILE_DISABLE=1
unset CDPATH GZIP TAR_OPTIONS POSIXLY_CORRECT QUOTING_STYLE
umask 022
marker=.copyback-sandbox

has() { command -v "$1" >/dev/null 2>&1; }

if has cksum; then sum=cksum; else sum=sha1sum; fi
has gzip || coding=plain

[ -z "$armor" ] || has base64 || armor=

# Runs a command whose output is the reply's payload.
payload() { if [ -n "$armor" ]; then "$@" | base64; else "$@"; fi; }

begin() { printf '\n%s-begin-%s %s %s\n' copyback "$nonce" "$1" "$sum${armor:+ $armor}"; }
finish() { printf '\n%s-end-%s %s %s\n' copyback "$nonce" "$1" "$2"; }

# Ends the script with a status, and maybe a word about it.
refuse() {
  begin plain
  finish "$1" "$2"
  exit 1
}

# Ends the script with a short text.
answer() {
  begin plain
  payload printf %s "$1"
  finish ok "$(printf %s "$1" | $sum)"
  exit 0
}

need() {
  for tool; do has "$tool" || refuse missing "$tool"; done
}

need "$sum" cat mkdir rm mv

# Takes a path, and one format as GNU and as BSD spell it.
stat_of() { stat -c "$2" "$1" 2>/dev/null || stat -f "$3" "$1" 2>/dev/null; }

# Prints a folder's inode and, where there is one, its birth time.
identity() {
  set -- $(stat_of . '%i %.9W' '%i %FB')
  case $2 in [1-9]*.*) echo "$1:$2" ;; *) echo "$1" ;; esac
}

# Enters the folder, and sets `found` to its marker's line and `ours` if that is this run's.
enter() {
  [ -d "$dir" ] || refuse vanished
  cd -- "$dir" || refuse failed cd
  found= ours=
  if [ ! -L $marker ] && [ -f $marker/id ]; then read -r found <$marker/id; fi 2>/dev/null
  case $found in "$owner "*) ours=yes ;; esac
}

mark() {
  [ -d $marker ] && [ ! -L $marker ] || { rm -f $marker && mkdir $marker; } || return
  [ ! -L $marker/id ] && [ ! -L $marker/.gitignore ] || rm -f $marker/id $marker/.gitignore || return
  [ -e $marker/.gitignore ] || echo '*' >$marker/.gitignore
  echo "$owner $1" >$marker/id.$nonce && mv -f $marker/id.$nonce $marker/id
}

# Takes a mask and paths. `mkdir -m` would need a volume that allows `chmod`.
make_folder() {
  umask "$1"
  shift
  mkdir "$@"
  set -- $?
  umask 022
  return "$1"
}

# Makes the temp folder `tmp`. What goes into `out` is the reply.
make_tmp() {
  for parent in ${ours:+"$PWD/$marker"} "${TMPDIR:-/tmp}" /dev/shm ""; do
    [ -n "$parent" ] || refuse failed tmp
    tmp=$parent/copyback-$nonce
    out=$tmp/out/$marker
    # A program may have filled its disk, where a folder can still be made.
    {
      make_folder 077 "$tmp" "$tmp/in" "$tmp/out" "$out" && printf '%131072s' '' >"$tmp/room" && : >"$tmp/room" && break
      rm -rf "$tmp"
    } 2>/dev/null
  done
  trap 'rm -rf "$tmp"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
}

# Unpacks standard input into the folder $1, with the flags $2. Only its words tell why a tar failed.
untar() {
  said=$(cd "$1" && exec tar "$2" - 2>&1) && return
  # A volume may refuse to change a mode or a time. The content is there all the same.
  rest=$(printf '%s\n' "$said" | grep -avE ": (Cannot (change mode|utime)|Can't (set permissions|(restore|update) time))")
  case $rest in "$said") ;; *) printf '%s\n' "$rest" | grep -qavE 'tar: .*previous errors|^$' || return 0 ;; esac
  printf '%s\n' "$rest" >&2
  case $2/$rest in
    *" EOF"* | *"short "[rh]ead* | *Truncated* | *"like a tar"* | *"Not tar"* | *"Unrecognized archive"*) refuse cut ;;
    -xk*exists*) refuse changed ;;
  esac
  refuse failed tar
}

# Unpacks the host's request, a tar of lists whose last member is `end`.
take_request() {
  need tar xargs
  make_tmp
  untar "$tmp/in" -xmof
  [ -f "$tmp/in/end" ] || refuse cut
}

# Runs a command on the items of a NUL-separated list, if it has any.
each() {
  list=$1
  shift
  [ ! -s "$list" ] || xargs -0 "$@" <"$list"
}

encoded() {
  if [ $coding = gzip ]; then reply_body | gzip -1; else reply_body; fi
}

reply_body() {
  reply_files || : >"$out/troubled"
  : >"$tmp/out/$marker-end"
  (cd "$tmp/out" && tar -cf - $marker $marker-end) && : >"$tmp/complete"
}

# Ends the script with what `reply_files` prints and then `out`, as tars, checksummed on their way.
stream() {
  begin $coding
  if has tee && mkfifo "$tmp/pipe" 2>/dev/null; then
    $sum <"$tmp/pipe" >"$tmp/sum" &
    encoded | payload tee "$tmp/pipe"
    wait
  else
    encoded >"$tmp/spool" && $sum <"$tmp/spool" >"$tmp/sum" && payload cat "$tmp/spool"
  fi
  read -r total <"$tmp/sum"
  if [ -f "$tmp/complete" ]; then finish ok "$total"; else finish failed tar; fi
  exit 0
}

# Prints a tar of the files in a list that exist and can be read, and lists the others in `out`.
pack_files() {
  [ -s "$1" ] || return 0
  each "$1" sh -c 'for f; do
    if [ -L "$f" ] || { [ -f "$f" ] && [ -r "$f" ]; }; then printf "%s\0" "$f"
    elif [ -f "$f" ]; then printf "%s\0" "$f" >&3; fi || exit
  done' sh >"$tmp/readable" 3>>"$out/unreadable-files" || return
  case $(tar --version 2>/dev/null) in
    *GNU*) each "$tmp/readable" tar -cf - -b "${blocks:-1}" --format=gnu --no-recursion --no-unquote ;;
    *) each "$tmp/readable" tar -cf - ;;
  esac
}
