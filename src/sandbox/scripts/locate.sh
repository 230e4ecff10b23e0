# Replies with the absolute path of the folder, which need not exist.
resolve_dir
answer "$dir"
