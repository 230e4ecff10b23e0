# Unpacks the tar on standard input. Its last member, named `seal`, shows that all of it came. The host sets
# `is_occupied` if there may be files where Git is to write some.
#
# The reply is `no-gzip`, or these lines: whether Git wrote its files, and one for each index that it was to build.
enter
need tar
can_receive || answer no-gzip
work=$PWD/$marker/incoming
mark "$epoch" && rm -rf "$work" || refuse failed mkdir
trap 'rm -rf "$work"' EXIT
receive . "$marker/$seal.damaged"
[ -f "$marker/$seal" ] || refuse cut

fill_repo() {
  for files in ${is_occupied:+"$repo"/files-*}; do (cd "$folder" && each "$files" rm -rf --) || return; done
  (prepare_repo) && check_out_repo
}

verdict=written indexes=
if [ -d "$work" ]; then
  with_signs_of_life each_repo fill_repo || verdict=unwritten
  each_repo place_packs || refuse failed mv
  : >"$marker/$seal"
  indexes=$(each_repo place_index "$PWD/$marker/$seal")
fi
await_tick "$marker/$seal"
answer "$verdict
$indexes"
