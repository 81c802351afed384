package wire

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/shine-dm/shinedm/lib/envelope"
)

// What follows a server's HTTP URL in the links that its web chat opens.
const (
	chatLinkMark   = "/#chat="
	inviteLinkMark = "/#invite="
	inviterMark    = "&chat="
)

// ChatLink returns the link that opens a chat with user in the web chat at httpURL.
func ChatLink(httpURL, user string) string {
	return strings.TrimSuffix(httpURL, "/") + chatLinkMark + user
}

// InviteLink returns the link that opens the web chat at httpURL with an invitation.
// inviter, unless empty, is the login with whom the newcomer's first chat is.
func InviteLink(httpURL, code, inviter string) string {
	link := strings.TrimSuffix(httpURL, "/") + inviteLinkMark + code
	if inviter != "" {
		link += inviterMark + inviter
	}
	return link
}

// Inviter returns the login that an [InviteLink] names as its inviter, or "".
func Inviter(link string) string {
	_, login, _ := strings.Cut(unwrapped(link), inviterMark)
	if !envelope.ValidLogin(login) {
		return ""
	}
	return login
}

func unwrapped(text string) string { return pastedWord(lineBreak.ReplaceAllString(Unpaste(text), "")) }

// LinkedUser returns the user that a ChatLink names. Any other text comes back without what pasting has added.
func LinkedUser(text string) string {
	text = pastedWord(text)
	if _, escaped, isLink := strings.Cut(text, chatLinkMark); isLink {
		if user, err := url.PathUnescape(escaped); err == nil {
			return user
		}
	}
	return text
}

var (
	inviteCode = regexp.MustCompile(`^[A-Z2-7]{26}$`)
	// lineBreak is where a mail has wrapped a link. Unpaste has made spaces of its quoting.
	lineBreak = regexp.MustCompile(`\s*[\r\n]\s*`)
)

// TypedInvite reads an invitation's code or its link. server is the link's server, and empty for a code.
func TypedInvite(text string) (code, server string, err error) {
	code, _, _ = strings.Cut(unwrapped(text), inviterMark)
	if httpURL, rest, isLink := strings.Cut(code, inviteLinkMark); isLink {
		code = rest
		server, err = TypedServerURL(strings.TrimSuffix(httpURL, "/") + "/ws")
		if err != nil {
			return "", "", err
		}
	}
	code = strings.ToUpper(strings.Join(strings.Fields(strings.TrimRight(code, ".) ")), ""))
	if !inviteCode.MatchString(code) {
		return "", "", fmt.Errorf("the invitation is malformed, or was cut short: "+
			"it is a code of 26 letters and digits, or a link that ends in %sCODE", inviteLinkMark)
	}
	return code, server, nil
}
