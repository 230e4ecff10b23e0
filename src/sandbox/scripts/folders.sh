# The list of the staged folders, which is kept here between surveys. `remote/folders.rs` is the other side. It sets:
#   folders_name   the name of the kept list
#   folders_sums   what `cksum` and `sha1sum` make of that list after the request's edits

edited_folders() {
  if [ -s "$tmp/in/folders-gone" ]; then sed -f "$tmp/in/folders-gone" "$1" | as_list; else as_list <"$1"; fi
  [ ! -s "$tmp/in/folders-new" ] || cat "$tmp/in/folders-new"
}

# Makes the list `$tmp/in/folders`. Fails unless it is the one that the host means, so a damaged one is never used.
make_folder_list() {
  [ -f "$1" ] && edited_folders "$1" >"$tmp/in/folders" || return
  set -- $($sum <"$tmp/in/folders")
  case " $folders_sums " in *" $1 "*) ;; *) return 1 ;; esac
}

# Ends the script if the request has no list and the kept one is of no use. The host then sends it.
take_folders() {
  kept_folders=$marker/folders-$folders_name
  if [ ! -f "$tmp/in/folder-lines" ]; then
    [ -n "$ours" ] && make_folder_list "$kept_folders" 2>/dev/null || refuse lacks folders
  elif ! make_folder_list "$tmp/in/folder-lines"; then
    refuse failed tr
  elif [ -n "$ours" ]; then
    { rm -rf $marker/folders-* && mv "$tmp/in/folder-lines" "$kept_folders"; } 2>/dev/null
  fi
}
