# Replies with the requested files, and with their lines from after the copy, which show if they held still.
enter
take_request

reply_files() {
  pack_files "$tmp/in/files"
  packed=$?
  lines "$tmp/readable" 0 >"$out/full" 2>/dev/null
  return $packed
}
stream
