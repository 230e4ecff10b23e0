# Replies with the marker's line and the folder's identity.
enter
answer "$found
$(identity)"
