# Unpacks the tar on standard input. Its last member, named `seal`, shows that all of it came.
enter
need tar
mark "$epoch" || refuse failed mkdir
untar . -xmof
[ -f "$marker/$seal" ] || refuse cut
await_tick "$marker/$seal"
answer done
