# Runs the script, and then prints what the channel carries. The host sets `nonce`, and:
#   input_sample    the line that comes before the script's input
#   output_sample   a format that prints the bytes that the host expects
IFS= read -r sample || exit
if [ "$sample" = "$input_sample" ] && [ ! -t 0 ]; then input=bytes; else input=text; fi
# An input that the channel has altered must not be acted on. The host sends it again, as text.
if [ $input = bytes ] || [ "$length" = 0 ]; then run_script; fi

# The end of the input cuts this second short.
{
  sleep 1 >/dev/null &
  timer=$!
  (while read -r line; do :; done; kill -s KILL $timer) <&3 >/dev/null &
  reader=$!
  wait $timer
  if [ $? -gt 128 ]; then ending=closed; else ending=open; kill -s KILL $reader; fi
  wait $reader
} 3<&0 2>/dev/null

if command -v base64 >/dev/null; then encoder=base64; else encoder=none; fi
packer=$({ echo gzip | gzip | dd | gzip -dc; } 2>/dev/null)
[ "$packer" = gzip ] || packer=none
printf '\n%s-channel-%s %s %s %s %s\n' copyback "$nonce" $input $ending $encoder $packer
printf "$output_sample"
