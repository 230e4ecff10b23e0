# Listing paths as lines of `//mode|size|inode|uid|gid|mtime|ctime|./path`.
#
# No path holds `//`, so a line that does not start with it continues a name. Such lines are joined with `//n`.
need find sort sed grep
is_gnu= find_flags=

# Some other finds have `-printf` too, but fail on these directives or print something else for them.
probe=$(cd / && exec find . -maxdepth 0 -ignore_readdir_race -printf '%y%m %C@' 2>/dev/null)
case $probe in d[0-7]*" "[0-9]*.?????????*) is_gnu=yes ;; esac

if [ -n "$is_gnu" ]; then
  describe="-printf '//%y%m|%s|%i|%U|%G|%T@|%C@|%p\\n'"
  find_flags=-ignore_readdir_race
elif stat -c %i / >/dev/null 2>&1; then
  describe="-exec stat -c '//x%f|%s|%i|%u|%g|%Y %y|%Z %z|%n' {} +"
else
  need stat
  describe="-exec stat -f '//x%Xp|%z|%i|%u|%g|%Fm|%Fc|%N' {} +"
fi

join_lines() { sed -e :join -e '$!N' -e '/\n\/\//!s#\n#//n#' -e 't join' -e P -e D "$@"; }

# Prints the sorted lines for the paths in a list: for themselves at depth 0, for their entries at depth 1.
lines() {
  [ ! -e "$tmp/batch.none" ] || rm "$tmp"/batch.* || return
  true >"$tmp/batch.none" || return
  jobs=
  if [ -n "$is_gnu" ] && [ "$2" = 1 ]; then jobs="-P $(getconf _NPROCESSORS_ONLN 2>/dev/null || echo 2) -n 600"; fi
  # Each batch has its own file, since parallel writes to one pipe would mix.
  each "$1" $jobs sh -c "exec find \"\$@\" -mindepth $2 -maxdepth $2 $find_flags $describe >>\"\$0.\$\$\"" "$tmp/batch"
  listed=$?
  if grep -qv '^//' "$tmp"/batch.*; then
    join_lines "$tmp"/batch.* >"$tmp/joined" && sort "$tmp/joined"
  else
    sort "$tmp"/batch.*
  fi && return $listed
}

# Prints the lines for the entries of the folders in a list. Any failure makes the listing worthless.
#
# As a check on the utilities, the shell itself names the entries, on descriptor 5, and their folders in `out`. It passes
# over the folders that are older than the file $2, if there is one and the shell knows `-nt`.
list_folders() {
  each "$1" sh -c 'if [ -f "$0" ] && [ ! "$0" -nt "$0" ] 2>/dev/null; then kept=$0; else kept=; fi
  for d; do
    [ ! -L "$d" ] || continue
    # The dot makes one test of three: that it is a folder, and can be entered and read.
    if [ ! -r "$d/." ]; then [ ! -d "$d" ] || printf "%s\0" "$d" >&3 || exit; continue; fi
    printf "%s\0" "$d" || exit
    if [ -n "$kept" ] && [ "$kept" -nt "$d" ]; then continue; fi
    printf "%s\0" "$d" >&4 || exit
    for pattern in "*" ".[!.]*" "..?*"; do
      set -- "$d"/$pattern
      if [ $# -gt 1 ] || [ -e "$1" ] || [ -L "$1" ]; then printf "%s\0" "$@" >&5 || exit; fi
    done
  done' "${2:-$tmp/none}" >"$tmp/open" 3>>"$out/unreadable" 4>>"$out/named" && lines "$tmp/open" 1
}

# Prints the paths of the lines that match a pattern, but for those with a newline, which the host asks for by name.
# Any further arguments are for `sed`, and edit the paths.
paths_of() {
  listed_in=$1 pattern=$2
  shift 2
  sed -e "\\#$pattern#!d" -e '\#//n#d' -e 's#^[^/]*//[^/]*|\./#./#' "$@" "$listed_in"
}

# Makes lines a NUL-separated list.
as_list() {
  if has tr; then tr '\n' '\000'; else while IFS= read -r item; do printf '%s\0' "$item"; done; fi
}

# Adds the rule files among some lines to those that the reply carries.
note_rule_files() {
  # Without `-a`, toybox's grep takes a name that is not UTF-8 for a sign of a binary file.
  grep -a -e '/\.gitignore$' -e '/\.copybackignore$' "$1" >"$tmp/named"
  [ -s "$tmp/named" ] || return 0
  paths_of "$tmp/named" '//x\{0,1\}[f8]' | as_list >>"$tmp/in/rules"
}

reply_files() { pack_files "$tmp/in/rules"; }
