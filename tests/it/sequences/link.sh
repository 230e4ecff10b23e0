# A `--via` prefix that suffers the mishap in "$TOP/mishap", if there is one: its kind, at which call, and a size.
[ -e "$TOP/mishap" ] || exec "$@"
read -r kind at bytes <"$TOP/mishap"
echo >>"$TOP/calls"
call=$(wc -l <"$TOP/calls")
if [ "$kind" = down ] && [ "$call" -ge "$at" ]; then exit 255; fi
[ "$call" -eq "$at" ] || exec "$@"
case $kind in
  request)
    # Only the sandbox's end of the pipe is waited for, since the caller may keep its own open.
    mkfifo "$TOP/cut.$$"
    exec 3<&0
    dd bs=1 count="$bytes" <&3 >"$TOP/cut.$$" 2>/dev/null 5>&- &
    "$@" <"$TOP/cut.$$" 3<&-
    ;;
  reply) "$@" | dd bs=1 count="$bytes" 2>/dev/null ;;
  kill)
    "$@" >/dev/null
    kill -s KILL $PPID
    ;;
esac
exit 255
