package wire

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// ErrBadFingerprint says that a text cannot be any key's fingerprint.
var ErrBadFingerprint = errors.New("the fingerprint is malformed")

// Unpaste undoes what mail, chats and editors do to ASCII. Invisible characters go, wide and no-break ones become
// plain, and quotation marks and angle brackets become spaces. Line breaks stay.
func Unpaste(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Cf, r):
			return -1
		case r == '\u2010' || r == '\u2212':
			return '-'
		case unicode.Is(unicode.Quotation_Mark, r) || strings.ContainsRune("`<>", r):
			return ' '
		}
		return r
	}, norm.NFKC.String(text))
}

var (
	// markedUpLink is a link as Markdown or Slack writes it. The group that matches is its target.
	markedUpLink = regexp.MustCompile(`^\[[^\]]*\]\((\S+)\)\.?$|^((?:https?|mailto):[^\s|]+)\|`)
	// linkedAddress is what a mail program makes of an address: the same again, as a link.
	linkedAddress = regexp.MustCompile(`^(?:\S+\s+)?mailto:(\S+)$`)
)

// pastedWord returns a name or a link without what has gathered around it. A final dot stays, since a login may end in one.
func pastedWord(text string) string {
	word := strings.TrimSpace(Unpaste(text))
	if match := markedUpLink.FindStringSubmatch(word); match != nil {
		word = match[1] + match[2]
	}
	word = linkedAddress.ReplaceAllString(word, "$1")
	word = strings.TrimRight(strings.TrimLeft(word, "( "), ") ,;!?。")
	return unwrapLink(word)
}

// unwrapLink takes one of our links out of the link of a mail filter, which has it as a parameter.
func unwrapLink(word string) string {
	link, err := url.Parse(word)
	if err != nil || link.Fragment != "" {
		return word
	}
	for parameter := range strings.SplitSeq(link.RawQuery, "&") {
		_, escaped, _ := strings.Cut(parameter, "=")
		inner, _ := url.QueryUnescape(escaped) // One that cannot be read is no link.
		if strings.Contains(inner, chatLinkMark) || strings.Contains(inner, inviteLinkMark) {
			return inner
		}
	}
	return word
}

var (
	fingerprintLabel  = regexp.MustCompile(`(?i)^\s*fingerprint\s*:`)
	betweenDigits     = regexp.MustCompile(`[\s:.,()-]`)
	fingerprintDigits = regexp.MustCompile(`^[0-9A-F]{32}$`)
	fingerprintGroup  = regexp.MustCompile(`.{4}`)
)

// TypedFingerprint returns the one spelling of a fingerprint that a person typed or pasted: eight groups of four digits.
func TypedFingerprint(text string) (string, error) {
	digits := fingerprintLabel.ReplaceAllString(Unpaste(text), "")
	digits = strings.ToUpper(betweenDigits.ReplaceAllString(digits, ""))
	if !fingerprintDigits.MatchString(digits) {
		return "", fmt.Errorf("%w: %.80q is not 32 of the digits 0-9 and A-F", ErrBadFingerprint, text)
	}
	return strings.Join(fingerprintGroup.FindAllString(digits, -1), " "), nil
}
