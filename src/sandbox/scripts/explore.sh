# Lists new folders, and goes on downward by itself to save calls.
#
# It stops where the host would most likely stop: at the names that it was given, at plain names in the ignore files
# that it meets, and in caches. The host asks again for any folder that it stopped at wrongly.
enter
take_request
need awk
export_repos
: >"$out/full"
level=$tmp/in/folders
while [ -s "$level" ] && [ "$levels" -gt 0 ]; do
  list_folders "$level" >"$tmp/level" 5>>"$out/names" && cat "$tmp/open" >>"$out/opened" && cat "$tmp/level" >>"$out/full" || refuse failed find
  note_rule_files "$tmp/level"
  each "$tmp/in/rules" awk '{ sub(/[\/\r ]+$/, ""); sub(/^.*\//, ""); print }' >"$tmp/ignored" 2>/dev/null
  paths_of "$tmp/level" '/CACHEDIR\.TAG$' | sed 's#/[^/]*$##' >"$tmp/caches"
  { paths_of "$tmp/level" '^//d' && paths_of "$tmp/level" '^//x4'; } >"$tmp/folders"
  (cd "$tmp" && awk '
    FILENAME != "folders" { stop[$0]; next }
    { name = $0; sub(/^.*\//, "", name); above = substr($0, 1, length($0) - length(name) - 1) }
    !(name in stop) && !(above in stop)' in/stop ignored caches folders) | tr '\n' '\000' >"$tmp/next"
  level=$tmp/next levels=$((levels - 1))
done
stream
