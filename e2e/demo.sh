#!/bin/sh
# Starts two independent servers on this machine, each with its own user called sam, and shows
# a message, an edit, a file and a deletion crossing between them. It leaves nothing behind.
# shellcheck source=e2e/demo-common.sh
. "$(dirname "$0")/demo-common.sh"

address_of() { "$shinedm" whoami --home "$1" | sed -n 's/^address: *//p'; }
b_history() { "$shinedm" history "$sam_a" --keep-unread --home sam-on-B >seen.txt 2>&1; }
b_has() { b_history && grep -q "$1" seen.txt; }
b_lacks() { b_history && ! grep -q "$1" seen.txt; }

say "Two servers start. They share nothing, and each deals with any other host."
serve A --allow-private-peers --federate-with '*'
a=$url a_pid=$pid
serve B --allow-private-peers --federate-with '*'
b=$url b_pid=$pid

say "Each has its own user called sam. Their addresses tell them apart."
as sam-on-A register sam --server "$a"
as sam-on-B register sam --server "$b"
sam_a=$(address_of sam-on-A) sam_b=$(address_of sam-on-B)
echo "They are $sam_a and $sam_b."

say "A message crosses."
as sam-on-A send "$sam_b" "Dinner at eight?"
message=$(sent_id)
await "the message" b_has "Dinner at eight"
as sam-on-B history "$sam_a"

say "An edit crosses."
as sam-on-A edit "$message" "Dinner at nine?"
await "the edit" b_has "Dinner at nine"
as sam-on-B history "$sam_a"

say "A file crosses."
echo "Soup, then pie." >menu.txt
as sam-on-A send "$sam_b" "The menu" --file menu.txt
with_file=$(sent_id)
await "the file" b_has menu.txt
as sam-on-B history "$sam_a"

say "A deletion crosses."
as sam-on-A delete "$message"
await "the deletion" b_lacks Dinner
as sam-on-B history "$sam_a"

say "A stops. The file comes from B, which has it only in encrypted form."
kill "$a_pid"
running=$b_pid
wait "$a_pid"
as sam-on-B download "$with_file" --dir downloads
cmp menu.txt downloads/menu.txt
echo "sam-on-B\$ cat downloads/menu.txt"
cat downloads/menu.txt
