# Clearing the way for new files. The request's lists are described at `Removal`.
clear_folders() {
  each "$tmp/in/not-folders" sh -c 'for p; do
    if [ -L "$p" ] || { [ -e "$p" ] && [ ! -d "$p" ]; }; then rm -f "$p" || exit
    elif [ -d "$p" ] && ! { [ -r "$p" ] && [ -w "$p" ] && [ -x "$p" ]; }; then chmod u+rwx "$p"; fi
  done' sh
}

remove_empty_folders() { each "$tmp/in/empty-folders" rmdir 2>/dev/null; }
