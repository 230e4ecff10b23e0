# Comes before the values that the host sets. The environment may use the same names as the wrapper, so this
# saves them, with the assignments that give them back to the command.
copyback_inherited=
for copyback_name in dir owner epoch token records terminal base watcher launcher start status group; do
  eval "[ -n \"\${$copyback_name+set}\" ] && copyback_$copyback_name=\$$copyback_name" || continue
  copyback_inherited="$copyback_inherited $copyback_name=\$copyback_$copyback_name"
done
