# Lists new folders, and goes on downward by itself to save calls.
#
# It stops where the host would most likely stop: at the names that it was given, at plain names in the ignore files
# that it meets, and in caches. The host asks again for any folder that it stopped at wrongly.
enter
take_request
export_repos
: >"$out/full"
level=$tmp/in/folders
while [ -s "$level" ] && [ "$levels" -gt 0 ]; do
  list_folders "$level" >"$tmp/level" 5>>"$out/names" && cat "$tmp/open" >>"$out/opened" && cat "$tmp/level" >>"$out/full" || refuse failed find
  note_rule_files "$tmp/level"
  # A folder is compared as `//PARENT//NAME//`, so that a fixed string between `//` is a whole name or a whole parent.
  {
    # Some greps take an empty list for one that matches everything.
    echo ////
    paths_of "$tmp/level" '/CACHEDIR\.TAG$' -e 's#^#//#' -e 's#CACHEDIR\.TAG$#/#'
    each "$tmp/in/rules" sed -e 's#[/[:space:]]*$##' -e 's#^.*/##' -e 's#^#//#' -e 's#$#//#' 2>/dev/null
  } >"$tmp/stop"
  paths_of "$tmp/level" '^//x\{0,1\}[d4]' -e 's#/[^/]*$#/&#' -e 's#^#//#' -e 's#$#//#' |
    grep -avF -f "$tmp/in/stop" -f "$tmp/stop" | sed -e 's#^//##' -e 's#//$##' -e 's#//#/#' | as_list >"$tmp/next"
  level=$tmp/next levels=$((levels - 1))
done
stream
