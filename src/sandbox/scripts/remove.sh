# Clears the way for new files. The request's lists are described at `Removal`.
enter
take_request
each "$tmp/in/not-folders" sh -c 'for p; do
  if [ -L "$p" ] || { [ -e "$p" ] && [ ! -d "$p" ]; }; then rm -f "$p" || exit
  elif [ -d "$p" ] && ! { [ -r "$p" ] && [ -w "$p" ] && [ -x "$p" ]; }; then chmod u+rwx "$p"; fi
done' sh &&
  each "$tmp/in/not-files" sh -c 'for p; do if [ -d "$p" ] && [ ! -L "$p" ]; then rm -rf "$p" || exit; fi; done' sh &&
  each "$tmp/in/trees" rm -rf || refuse failed rm
each "$tmp/in/empty-folders" rmdir 2>/dev/null
answer done
