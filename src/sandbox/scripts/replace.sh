# Replaces paths that nothing has written to since the host's look. The request is described at `Replacement`. It holds
# the tar of new files, so the check comes after the slow part, and a transfer that is cut changes nothing.
#
# The reply's `verdict` says whether anything was changed. If so, its `receipt` has these lines: the seal's, the checksum
# of the new files, one for each index that was only to be read, and one for each that Git was to build. If the host sets
# `canary`, the rest is a survey of the paths in `touched`.
enter
need tar xargs
make_tmp
work=$tmp/in

conclude() {
  echo "$1" >"$out/verdict" && : >>"$out/full" || refuse failed tmp
  stream
}

can_receive || conclude no-gzip
receive "$tmp/in" "$tmp/damaged"
[ -f "$tmp/in/end" ] || refuse cut

existing() { each "$1" sh -c 'for p; do if [ -L "$p" ] || [ -e "$p" ]; then printf "%s\0" "$p"; fi; done' sh; }

# Succeeds if anything at or below the paths in a list was written late.
has_late_write() {
  # A path that vanishes under `find` has changed as well.
  each "$1" sh -c "exec find \"\$@\" $describe" sh >"$tmp/lines" 2>/dev/null || return 0
  has_late_line <"$tmp/lines"
}

is_as_it_was() {
  each "$tmp/in/expected" sh -c 'for p; do [ -L "$p" ] || [ -e "$p" ] || exit; done' sh || return
  {
    cat "$tmp/old" && existing "$tmp/in/watched" &&
      each "$tmp/in/not-folders" sh -c 'for p; do
        if [ -L "$p" ] || { [ -e "$p" ] && [ ! -d "$p" ]; }; then printf "%s\0" "$p"; fi
      done' sh
  } >"$tmp/checked" || refuse failed xargs
  ! has_late_write "$tmp/checked"
}

remove_old() {
  if [ -n "$since" ] && find "$tmp/probe" -cnewer "$tmp/before" -delete 2>/dev/null; then
    # One process looks at each file once more and removes it, which leaves no time for a write in between.
    each "$tmp/old" sh -c 'exec find "$@" -depth \( -type d -o ! -newer "$0" -o ! -cnewer "$0" \) -delete' "$tmp/before"
  else
    each "$tmp/old" rm -rf
  fi
  existing "$tmp/old" >"$tmp/left"
  [ -s "$tmp/left" ] || return 0
  [ -z "$since" ] || ! has_late_write "$tmp/left" || refuse changed
  refuse failed rm
}

# Runs in a repository's folder. Without Git, nothing reads or writes the index.
describe_index() {
  has git && [ -d .git ] && [ ! -L .git ] || { echo none; return; }
  unset GIT_INDEX_FILE GIT_WORK_TREE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY
  git --git-dir=.git -c core.fsmonitor=false ls-files -z -s -v 2>/dev/null | $sum
}

# Succeeds if Git writes what the host has read. Finding that out changes nothing.
rehearse() {
  each_repo rehearse_repo "$tmp/trial" || return
  set -- $(cd "$tmp/trial" && each "$tmp/in/checked-out" cat | $sum)
  rm -rf "$tmp/trial"
  case " $checkout_sums " in *" $1 "*) ;; *) return 1 ;; esac
}

check_out() {
  each_repo place_packs || refuse failed mv
  with_signs_of_life each_repo check_out_repo 2>"$tmp/said" && return
  ! grep -q -e 'already exists' -e 'File exists' "$tmp/said" || refuse changed
  cat "$tmp/said" >&2
  refuse failed git
}

survey_touched() {
  { echo "$found" && identity; } >"$out/identity"
  mark $((epoch + 1)) || refuse failed mkdir
  (describe_probes) >"$out/now" || refuse failed stat
  (ours=yes && check_health) 2>/dev/null
  existing "$tmp/in/touched" >"$tmp/present" && lines "$tmp/present" 0 >"$out/full" || refuse failed find
}

[ ! -d "$work/repo-0" ] || with_signs_of_life rehearse || conclude git-failed
: >"$tmp/probe" && : >"$tmp/before" && existing "$tmp/in/trees" >"$tmp/old" || refuse failed tmp
[ -z "$since" ] || is_as_it_was || conclude declined

mark "$epoch" || refuse failed mkdir
clear_folders || refuse failed rm
remove_old
remove_empty_folders
# The old files are gone, so whatever is in the way now is someone's work, if any is to be spared.
untar . -x${since:+k}mof <"$tmp/in/delivery"
[ -f "$marker/$seal" ] || refuse cut
if [ -d "$work/repo-0" ]; then
  : >"$tmp/placed"
  check_out
  each_repo place_index "$tmp/placed" >"$tmp/built"
  : >"$marker/$seal"
fi
eval "find ./\$marker/\$seal $describe" >"$out/receipt" || refuse failed stat
await_tick "$marker/$seal"

# A write up to now shows in this checksum, and a later one in the file's change time.
each "$tmp/in/summed" cat 2>/dev/null | $sum >>"$out/receipt"
n=0
while [ -f "$tmp/in/index-$n" ]; do
  # The dot keeps a name's final newlines.
  folder=$(cat "$tmp/in/index-$n" && echo /.)
  (if cd "$folder" 2>/dev/null; then describe_index; else echo none; fi) >>"$out/receipt"
  n=$((n + 1))
done
[ ! -f "$tmp/built" ] || cat "$tmp/built" >>"$out/receipt"
[ -z "$canary" ] || survey_touched
conclude replaced
