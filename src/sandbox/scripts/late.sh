# Finding writes that came after the host's look. The host sets `since`: seconds and nanoseconds on this side's clock,
# or nothing if no write is to be spared.

# Succeeds if one of the listing lines on standard input has a change time of `since` or later, or if that cannot be told.
has_late_line() {
  # Times of the same second are in the order of their text. The 0 stands for no line at all.
  { sed -e '\#^//#!d' -e 's#^\([^|]*|\)\{6\}##' && echo 0 || echo 99999999999; } | sort -rn 2>/dev/null | {
    IFS='|' read -r newest _
    ! is_before "$newest" $since
  }
}

# Whether a time, as a listing has it, lies before $2 seconds and $3 nanoseconds.
is_before() {
  [ "${1%%[. ]*}" = "$2" ] || { [ "${1%%[. ]*}" -lt "$2" ]; return; }
  case $1 in *.*) fraction=${1#*.} ;; *) fraction= ;; esac
  fraction=${fraction%%[!0-9]*}000000000
  [ "${fraction%"${fraction#?????????}"}" -lt "$3" ]
}
