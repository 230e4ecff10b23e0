# What a repository's index holds and its HEAD does not. `git/export/staged.rs` reads the same in a local sandbox.

# Replies with the staged files, and with the paths whose working file may differ from the index.
read_index() {
  [ -f "$git_dir/index" ] || return 0
  # An index that still ends in the checksum that it was staged with holds nothing new.
  ! tail -c 20 "$git_dir/index" | cmp -s - "$git_dir/copyback-index" || return 0
  set -- diff-index --cached -z --no-renames --ignore-submodules --diff-filter=AMT "${tip:-$(g hash-object -t tree /dev/null)}"
  if ! g "$@" -- >"$tmp/staged"; then
    # A damaged index names no content any more.
    ! g ls-files >/dev/null || note left "$folder/.git/index"
  elif [ -s "$tmp/staged" ]; then
    mv "$tmp/staged" "$reply.staged" || note left "$folder/.git/index"
    (record=$git_dir common=$git_dir head=$tip && become_judge &&
      git -c core.fsmonitor=false diff-files -z --name-only --ignore-submodules) >"$reply.edited" ||
      g "$@" --name-only -- >"$reply.edited"
  fi
}
