# What the demos share. It takes the path of shinedm as $1, and moves to a folder that is removed at the end.
# The demos read the variables that it sets.
# shellcheck shell=sh disable=SC2034
set -eu

if [ $# -ne 1 ] || [ ! -f "$1" ] || [ ! -x "$1" ]; then
	echo "usage: $0 PATH/TO/shinedm" >&2
	exit 2
fi
shinedm=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")

# The user's own settings and keys must play no part.
for name in $(env | sed -n 's/^\(SHINEDM_[A-Z_]*\)=.*/\1/p'); do unset "$name"; done
work=$(mktemp -d)
running=
trap 'kill $running 2>/dev/null || true; wait; cd /; rm -rf "$work"' EXIT
trap 'exit 130' HUP INT PIPE TERM
cd "$work"

say() { printf '\n== %s\n' "$*"; }

# await WHAT COMMAND... tries a command for up to a minute.
await() {
	what=$1 deadline=$(($(date +%s) + 60))
	shift
	until "$@"; do
		if [ "$(date +%s)" -gt "$deadline" ]; then
			echo "The demo gave up waiting for $what. The servers said:" >&2
			cat ./*.log >&2
			exit 1
		fi
		sleep 0.1
	done
}

# serve NAME FLAG... starts a server on a free port, and sets pid and url.
serve() {
	name=$1
	shift
	echo "\$ shinedm serve --data $name --listen 127.0.0.1:0 $*" | sed "s/\*/'*'/"
	"$shinedm" serve --data "$name" --listen 127.0.0.1:0 "$@" >"$name.log" 2>&1 &
	pid=$! running="$running $!"
	await "server $name" grep -qs 'is ready' "$name.log"
	url=$(sed -n 's/.*connect clients to //p' "$name.log")
	echo "Server $name is at $url"
}

# as USER ARGUMENT... shows a command and runs it on that user's device.
as() {
	user=$1
	shift
	printf '%s$ shinedm' "$user"
	for word; do
		case $word in *' '*) printf ' "%s"' "$word" ;; *) printf ' %s' "$word" ;; esac
	done
	echo
	SHINEDM_HOME=$user "$shinedm" "$@" >last.txt
	cat last.txt
}

sent_id() { sed -n 's/^Sent \([^ ]*\) .*/\1/p' last.txt; }
