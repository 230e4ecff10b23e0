# Puts standard input, a command's wrapper, where `pickup` in wrapper.rs finds it. The host sets `token`, and
# `mask` for the file.
# The reply is the marker's line and, unless that is another run's, the checksum of what arrived.
enter
case $found in "copyback-1 "*) [ -n "$ours" ] || answer "$found" ;; esac
[ -d $marker ] && [ ! -L $marker ] || { rm -f $marker && mkdir $marker && echo '*' >$marker/.gitignore; } || refuse failed mkdir
# A wrapper that is still here belongs to a command that never started, and now must not.
for file in $marker/*.run; do [ ! -e "$file" ] || rm -f "$file"; done
umask "$mask"
cat >"$marker/$token.run" || refuse failed cat
answer "$found
$($sum <"$marker/$token.run")"
