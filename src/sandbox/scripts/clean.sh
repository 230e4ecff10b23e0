# Gives the folder up, if it can show that it is this run's. The host sets `claim` and `identity`.
[ -e "$dir" ] || answer gone
enter
if [ -z "$ours" ]; then
  case $found in "copyback-1 "*) answer unproved ;; esac
  case $identity in *:*) [ "$(identity)" = "$identity" ] || answer unproved ;; *) answer unproved ;; esac
fi
[ "$claim" != folder ] || spared=$marker
[ "$claim" = staged_paths ] || empty || refuse failed rm
rm -rf $marker || refuse failed rm
cd /
[ "$claim" != folder ] || rmdir "$dir" 2>/dev/null
answer gone
