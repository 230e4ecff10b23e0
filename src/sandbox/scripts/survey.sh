# Lists the staged folders, and replies with what differs from the kept listing named `kept`.
enter
case $found in "copyback-1 "*) [ -n "$ours" ] || refuse foreign "$found" ;; esac
take_request
take_folders
{ echo "$found" && identity; } >"$out/identity"
if [ -n "$ours" ] && [ "${found##* }" -ge "$epoch" ] 2>/dev/null && mark $((epoch + 1)); then : >"$out/marked"; fi

(describe_probes) >"$out/now" || refuse failed stat
(check_health) 2>/dev/null &
export_repos &

# A listing is named by its checksum, so one that the program damaged is never used.
checksum() { set -- $($sum) && echo "$1${2#-}"; }
old=$marker/list-$kept
[ -n "$ours" ] && [ -n "$kept" ] && [ -f "$old" ] && [ "$(checksum <"$old")" = "$kept" ] || old=
# Only a folder that has changed since the kept listing can have gained or lost a name.
list_folders "$tmp/in/folders" "$old" >"$tmp/listing" 5>"$tmp/names" || { wait; refuse failed find; }

# Prints the lines that left the kept listing and, after a tab, those that joined it.
tab=$(printf '\t')
difference() {
  if has comm; then
    comm -3 "$old" "$tmp/listing"
  else
    sort -m "$old" "$tmp/listing" "$tmp/listing" | uniq -u &&
      sort -m "$old" "$old" "$tmp/listing" | uniq -u >"$tmp/added" && sed "s/^/$tab/" "$tmp/added"
  fi
}

# Whether the kept listing and the difference together give the new listing.
reproduces() {
  [ -s "$out/delta" ] || { [ "$name" = "$kept" ]; return; }
  [ "$(sed "s/^$tab//" "$out/delta" | sort | sort -m - "$old" | uniq -u | checksum)" = "$name" ]
}

{ [ -z "$old" ] || difference >"$out/delta"; } &
comparing=$!
name=$(checksum <"$tmp/listing")
wait $comparing || { wait; refuse failed comm; }
if [ -n "$old" ] && reproduces 2>/dev/null; then
  $sum <"$tmp/names" >"$out/names-sum" &
  note_rule_files "$out/delta"
  # The host deletes nothing on the strength of its own notes alone.
  each "$tmp/in/absent" sh -c 'for p; do if [ -e "$p" ] || [ -L "$p" ]; then printf "%s\0" "$p"; fi; done' sh >"$out/present"
else
  [ -z "$old" ] || rm -f "$out/delta"
  cat "$tmp/listing" >"$out/full" || { wait; refuse failed cat; }
  note_rule_files "$out/full"
  # After staging, the host checks by itself that each file is listed.
  [ -n "$canary" ] || mv "$tmp/names" "$out/names" || { wait; refuse failed mv; }
fi
wait

# A listing that is kept already keeps its time too, or the folders that changed since would escape the next check.
new=$marker/list-$name
if [ -n "$ours" ] && { [ "$new" = "$old" ] || mv -f "$tmp/listing" "$new" 2>/dev/null; }; then
  printf %s "$name" >"$out/kept"
  for file in $marker/list-*; do [ "$file" = "$old" ] || [ "$file" = "$new" ] || rm -f "$file"; done
fi
stream
