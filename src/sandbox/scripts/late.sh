# Finding writes that came after the host's look. The host sets `since`: seconds and nanoseconds on this side's clock,
# or nothing if no write is to be spared.

# Succeeds if one of the listing lines in the file $1 has a change time of `since` or later, or if that cannot be told.
has_late_line() {
  [ "$(awk -F'|' -v secs="${since% *}" -v nanos="${since#* }" '/^\/\// {
    split($7, whole, /[. ]/)
    fraction = index($7, ".") ? substr($7, index($7, ".") + 1) : ""
    sub(/[^0-9].*/, "", fraction)
    if (whole[1] + 0 > secs + 0) late = 1
    if (whole[1] + 0 == secs + 0 && substr(fraction "000000000", 1, 9) + 0 >= nanos + 0) late = 1
  } END { print late ? "late" : "none" }' "$1")" != none ]
}
