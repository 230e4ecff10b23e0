# Lists and hashes what a reused folder holds below the request's `tops`. It follows no link. The host sets:
#   stop        further alternatives, for `find`, to the test for folders that are not entered
#   too_large   a size that no file of the source reaches
enter
take_request
: >"$tmp/now" && (cd "$tmp" && eval "find ./now $describe") >"$out/now" || refuse failed stat

closed="-type d \\( -name .git -o -name $marker -o -path ./lost+found $stop \\) -prune"
to_hash="-type f ! -name .git -links 1 -perm -400 -size -${too_large}c"

# A file whose other names cannot be counted, or that no strong hash can vouch for, is sent again.
method=none
if ! eval "find \"\$tmp/now\" $to_hash" >/dev/null 2>&1; then to_hash='-type f -type d'
elif has git; then method=blob hasher='git hash-object --no-filters'
elif has sha256sum; then method=sha256 hasher=sha256sum
elif has shasum; then method=sha256 hasher='shasum -a 256'
elif has sha1sum; then method=sha1 hasher=sha1sum
fi
printf %s $method >"$out/method"

# Takes the name of a part of the reply, and an expression for `find`.
list_part() {
  each "$tmp/in/tops" sh -c "exec find \"\$@\" -mindepth 1 $2" sh >"$tmp/found" && join_lines "$tmp/found" >"$out/$1"
}

# Prints one line for each file in the part `files`: its hash, or a dash.
hash_files() (
  [ $method != blob ] || use_own_git_folder "$tmp/git" sha1 || exit
  paths_of "$out/files" '^//' | as_list >"$tmp/files"
  each "$tmp/files" sh -c 'if lines=$($0 "$@"); then printf "%s\n" "$lines"; else for f; do $0 "$f" || echo -; done; fi' "$hasher" |
    sed -e 's/^\\//' -e 's/ .*//'
)

start_pulse
each "$tmp/in/tops" sh -c "exec find \"\$@\" $closed -o -type d ! -perm -500 -exec chmod u+rwx {} \\;" sh >/dev/null 2>&1
list_part closed "$closed $describe" &&
  list_part files "$closed -o $to_hash $describe" &&
  list_part others "$closed -o $to_hash -o $describe" || { stop_pulse; refuse failed find; }
{ ! has git || keep_all_objects; } </dev/null >/dev/null 2>&1 &
repacking=$!
[ $method = none ] || hash_files >"$out/hashes" 2>/dev/null </dev/null
wait $repacking
stop_pulse

reply_files() { :; }
stream
