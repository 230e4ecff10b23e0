# The start of each make-*.sh: it names the archive, and enters an empty workspace with a state folder beside it.
. "$(dirname "$0")/helpers.sh"
archive=$(realpath "$1")
top=/tmp/copyback-fixture
mkdir "$top" "$top/host"
trap 'rm -rf "$top"' EXIT
export HOME=$top COPYBACK_HOME=$top/state GIT_CONFIG_NOSYSTEM=1
cd "$top/host"
