package wire

import (
	"fmt"
	"net/url"
	"strings"
)

// What follows a server's HTTP URL in the links that its web chat opens.
const (
	chatLinkMark   = "/#chat="
	inviteLinkMark = "/#invite="
)

// ChatLink returns the link that opens a chat with user in the web chat at httpURL.
func ChatLink(httpURL, user string) string {
	return strings.TrimSuffix(httpURL, "/") + chatLinkMark + user
}

// InviteLink returns the link that opens the web chat at httpURL with an invitation.
func InviteLink(httpURL, code string) string {
	return strings.TrimSuffix(httpURL, "/") + inviteLinkMark + code
}

// LinkedUser returns the user that a ChatLink names. Any other text comes back as it is.
func LinkedUser(text string) string {
	if _, escaped, isLink := strings.Cut(text, chatLinkMark); isLink {
		if user, err := url.PathUnescape(escaped); err == nil {
			return user
		}
	}
	return text
}

// TypedInvite reads an invitation's code or its link. server is the link's server, and empty for a code.
func TypedInvite(text string) (code, server string, err error) {
	text = strings.Trim(text, " \t\r\n\"'<>")
	code = text
	if httpURL, rest, isLink := strings.Cut(text, inviteLinkMark); isLink {
		code = rest
		if server, err = TypedServerURL(strings.TrimSuffix(httpURL, "/") + "/ws"); err != nil {
			return "", "", err
		}
	}
	if code == "" || strings.ContainsAny(code, "/#") {
		return "", "", fmt.Errorf("that is no invitation: it is a code, or a link that ends in %sCODE", inviteLinkMark)
	}
	return code, server, nil
}
