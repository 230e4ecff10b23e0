# Removes what the request lists, whatever has happened to it.
enter
take_request
clear_folders &&
  each "$tmp/in/not-files" sh -c 'for p; do if [ -d "$p" ] && [ ! -L "$p" ]; then rm -rf "$p" || exit; fi; done' sh &&
  each "$tmp/in/trees" rm -rf || refuse failed rm
remove_empty_folders
answer done
