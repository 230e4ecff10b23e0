# Unpacks the tar on standard input. Its last member, named `seal`, shows that all of it came.
enter
need tar
mark "$epoch" || refuse failed mkdir
tar -xmof - || refuse failed tar
[ -f "$marker/$seal" ] || refuse cut

# Until the clock has ticked, a listing could not tell these files from ones edited right after it.
tries=0
while : >"$marker/$seal.tick" && [ -z "$(find "$marker/$seal.tick" -newer "$marker/$seal")" ] && [ $tries -lt 150 ]; do
  sleep 0.02 2>/dev/null || sleep 1
  tries=$((tries + 1))
done
rm -f "$marker/$seal" "$marker/$seal.tick"
answer done
