#!/bin/sh
# Starts a local Solana chain and two servers that keep their users on it. Two people register and talk. One server
# then stops for good, and its user moves to the other with her history. It leaves nothing behind.
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=e2e/demo-common.sh
. "$root/e2e/demo-common.sh"

# has USER PEER TEXT reports whether that is in the user's history.
has() { "$shinedm" history "$2" --keep-unread --home "$1" 2>&1 | grep -q "$3"; }

say "A local chain starts, with the registry program and a wallet for each server."
mkfifo chain.in
"$root/.tools/venv/bin/python" -I "$root/localstack/chain/serve.py" A.json B.json <>chain.in >chain.log 2>&1 &
running=$!
await "the chain" grep -qs '^http' chain.log
read -r rpc program <chain.log
echo "The chain is at $rpc"

say "Two servers start. They share nothing but the chain."
serve B --allow-private-peers --solana-rpc "$rpc" --solana-program "$program" --solana-payer B.json
b=$url survivors=$running
serve A --allow-private-peers --solana-rpc "$rpc" --solana-program "$program" --solana-payer A.json
a=$url a_pid=$pid

say "Alice registers on A and Bob on B. Neither has a wallet: the servers pay."
as alice register alice --server "$a"
as bob register bob --server "$b"

say "They exchange a message and a file."
as alice send bob "Dinner at eight?"
await "the message" has bob alice "Dinner at eight"
echo "Soup, then pie." >menu.txt
as bob send alice "The menu" --file menu.txt
with_file=$(sent_id)
await "the file" has alice bob menu.txt
as alice history bob

say "A stops for good, and its data and its wallet are gone."
kill -9 "$a_pid"
running=$survivors
wait "$a_pid" 2>/dev/null || true
rm -r A A.json

say "Alice moves to B. Her key signs the change, and B pays for it."
as alice account servers "$b"
as bob send alice "Are you still there?"

say "A new device of hers finds the whole history on B, and the file."
"$shinedm" whoami --recovery --home alice >recovery.txt
as alice-phone login --server "$b" --file recovery.txt
as alice-phone history bob
for text in "Dinner at eight" "The menu" "still there"; do grep -q "$text" last.txt; done
as alice-phone download "$with_file" --dir downloads
cmp menu.txt downloads/menu.txt

say "It all worked. This is what B's wallet has left."
"$shinedm" doctor "$b" | grep SOL
