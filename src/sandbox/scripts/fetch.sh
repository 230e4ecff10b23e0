# Replies with the requested files, and with their lines from after the copy, which show if they held still.
#
# The host may have the content of the files in `guessed`. For each, `guesses` has a line with its size and the starts
# of some blob ids. A file that has such an id is not sent. The host sets `blocks`, the size of tar's records.
enter
take_request

# Prints the guessed files that must be sent. The others go to descriptor 4, and with their ids to descriptor 5.
#
# Outside a repository, Git hashes the bytes as they are. Without Git, only large files are worth three processes.
compare='set -f
judge() {
  for start in $starts; do
    case $2 in "$start"*) printf "%s\0" "$1" >&4 && printf "%s %s\0" "$2" "$1" >&5 || exit; return ;; esac
  done
  printf "%s\0" "$1" || exit
}
for id in $(git --git-dir=/dev/null hash-object --no-filters -- "$@"); do
  [ $# -gt 0 ] || break
  read -r size starts <&3
  judge "$1" "$id"
  shift
done
for file; do
  read -r size starts <&3
  id=
  if [ "$size" -ge 16384 ] && [ -f "$file" ]; then id=$({ printf "blob %s\0" "$size" && cat "$file"; } | sha1sum); fi
  judge "$file" "${id%% *}"
done'

reply_files() {
  each "$tmp/in/guessed" sh -c "$compare" sh \
    >>"$tmp/in/files" 2>/dev/null 3<"$tmp/in/guesses" 4>"$tmp/confirmed" 5>"$out/confirmed"
  pack_files "$tmp/in/files"
  packed=$?
  [ ! -s "$tmp/confirmed" ] || cat "$tmp/confirmed" >>"$tmp/readable"
  lines "$tmp/readable" 0 >"$out/full" 2>/dev/null
  return $packed
}
stream
