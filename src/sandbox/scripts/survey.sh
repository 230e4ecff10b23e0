# Lists the staged folders, and replies with what differs from the kept listing named `kept`.
enter
case $found in "copyback-1 "*) [ -n "$ours" ] || refuse foreign "$found" ;; esac
take_request
{ echo "$found" && identity; } >"$out/identity"
if [ -n "$ours" ] && [ "${found##* }" -ge "$epoch" ] 2>/dev/null && mark $((epoch + 1)); then : >"$out/marked"; fi

# A new file's change time is the sandbox's own idea of now.
(cd "$tmp" && : >now && eval "find ./now $describe") >"$out/now" || refuse failed stat
export_repos &
list_folders "$tmp/in/folders" >"$tmp/listing" || { wait; refuse failed find; }

# A listing is named by its checksum, so one that the program damaged is never used.
name_of() { $sum <"$1" | tr -cd '0-9a-f'; }
old=$marker/list-$kept
name_of "$tmp/listing" >"$tmp/name" &
if [ -n "$ours" ] && [ -f "$old" ] && [ "$(name_of "$old")" = "$kept" ]; then
  if has comm; then
    comm -3 "$old" "$tmp/listing" >"$out/delta"
  else
    sort -m "$old" "$tmp/listing" "$tmp/listing" | uniq -u >"$out/delta" &&
      sort -m "$old" "$old" "$tmp/listing" | uniq -u >"$tmp/added" && sed "s/^/$(printf '\t')/" "$tmp/added" >>"$out/delta"
  fi || { wait; refuse failed comm; }
  note_rule_files "$out/delta"
  # The host deletes nothing on the strength of its own notes alone.
  each "$tmp/in/absent" sh -c 'for p; do if [ -e "$p" ] || [ -L "$p" ]; then printf "%s\0" "$p"; fi; done' sh >"$out/present"
else
  cat "$tmp/listing" >"$out/full" || { wait; refuse failed cat; }
  note_rule_files "$out/full"
fi
wait

new=$marker/list-$(cat "$tmp/name")
if [ -n "$ours" ] && mv -f "$tmp/listing" "$new" 2>/dev/null; then
  mv "$tmp/name" "$out/kept"
  for file in $marker/list-*; do [ "$file" = "$old" ] || [ "$file" = "$new" ] || rm -f "$file"; done
fi
stream
