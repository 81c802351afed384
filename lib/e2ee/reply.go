package e2ee

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

const replyPrefix = "<<reply:reply-format(1.0):"

var replyPattern = regexp.MustCompile(`\n?` + regexp.QuoteMeta(replyPrefix) + `([^|<>\s]+)\|(\d+\|\d+)>>\z`)

// ComposeReply ends a plaintext with the marker that names the message it answers. The marker quotes
// no text, so deleting that message leaves no copy. With nil, the plaintext is returned as it is.
func ComposeReply(plaintext string, answered *envelope.ID) string {
	if answered == nil {
		return plaintext
	}
	if plaintext != "" {
		plaintext += "\n"
	}
	return fmt.Sprintf("%s%s%s|%d|%d>>", plaintext, replyPrefix, answered.From, answered.TimeMs, answered.Nonce)
}

// SplitReply is the inverse of ComposeReply, for the plaintext of the message with that id.
// A marker that is malformed, or names a message of another conversation, stays in the text.
func SplitReply(plaintext string, id envelope.ID) (rest string, answered *envelope.ID) {
	match := replyPattern.FindStringSubmatch(plaintext)
	if match == nil {
		return plaintext, nil
	}
	if !strings.EqualFold(match[1], id.From) {
		id.From, id.To = id.To, id.From
	}
	found, _, err := envelope.ParseMessageKey(id.From + "|" + id.To + "|" + match[2] + "|1")
	if err != nil || !strings.EqualFold(match[1], id.From) {
		return plaintext, nil
	}
	return strings.TrimSuffix(plaintext, match[0]), &found
}
