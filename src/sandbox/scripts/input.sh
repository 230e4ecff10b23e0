# Gives the function `script` an input that ends, over a channel whose own never does. The host sets:
#   length    how many bytes the channel brings
#   decoder   the command that decodes them, or nothing
[ ! -t 0 ] || stty -echo 2>/dev/null

# Nothing follows the input, so it does no harm that some versions of `head` read ahead.
take_input() {
  if head -c 1 </dev/null 2>/dev/null; then
    head -c "$length"
  elif command -v dd >/dev/null; then
    dd ibs=1 obs=65536 count="$length" 2>/dev/null
  else
    cat
  fi
}

run_script() {
  if [ "$length" = 0 ]; then
    (script) </dev/null
  elif [ -n "$decoder" ]; then
    take_input | $decoder | (script)
  else
    take_input | (script)
  fi
}
