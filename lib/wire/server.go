package wire

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxAccessServers is the most servers that a user may list.
const MaxAccessServers = 8

const maxServerURLLength = 255

var (
	socketSchemes = map[string]string{"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}
	defaultPorts  = map[string]string{"ws": "80", "wss": "443"}
)

// ServerURL returns the one spelling of a server's WebSocket URL. A bare host
// means wss://host/ws, no path means /ws, and http(s) means ws(s).
func ServerURL(text string) (string, error) {
	text = strings.TrimSpace(text)
	full := text
	if !strings.Contains(text, "://") {
		full = "wss://" + text
	}
	u, err := url.Parse(full)
	if err != nil || socketSchemes[u.Scheme] == "" || u.Hostname() == "" || u.User != nil ||
		len(text) > maxServerURLLength || strings.ContainsAny(text, " #") || !utf8.ValidString(text) {
		return "", fmt.Errorf("%.80q is not a server's address, such as wss://chat.example/ws", text)
	}
	u.Scheme = socketSchemes[u.Scheme]
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPorts[u.Scheme])
	if u.Path == "" || u.Path == "/" || u.Path == "/ws/" {
		u.Path = "/ws"
	}
	return u.String(), nil
}

// TypedServerURL is ServerURL for what a person types. A bare loopback host means ws://,
// as a server on this machine has no certificate. On the wire, every bare host means wss://.
func TypedServerURL(text string) (string, error) {
	text = pastedWord(text)
	full, err := ServerURL(text)
	if err != nil || strings.Contains(text, "://") {
		return full, err
	}
	if IsLoopback(full) {
		return ServerURL("ws://" + text)
	}
	return full, nil
}

// IsLoopback reports whether a ServerURL can be reached only from the server's own machine.
func IsLoopback(serverURL string) bool {
	host, _, _ := net.SplitHostPort(HostPort(serverURL))
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// ServerURLs applies ServerURL to a user's access servers, and drops repeats.
func ServerURLs(texts []string) ([]string, error) { return spellAll(texts, ServerURL) }

// TypedServerURLs is ServerURLs for what a person types.
func TypedServerURLs(texts []string) ([]string, error) { return spellAll(texts, TypedServerURL) }

func spellAll(texts []string, spell func(string) (string, error)) ([]string, error) {
	if len(texts) > MaxAccessServers {
		return nil, fmt.Errorf("a user has at most %d access servers", MaxAccessServers)
	}
	urls := make([]string, 0, len(texts))
	for _, text := range texts {
		u, err := spell(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(urls, u) {
			urls = append(urls, u)
		}
	}
	return urls, nil
}

// HTTPURL returns where the HTTP routes of the server at serverURL are, unless it says otherwise.
func HTTPURL(serverURL string) string {
	return "http" + strings.TrimSuffix(strings.TrimPrefix(serverURL, "ws"), "/ws")
}

// HostPort returns the "host:port" of a ServerURL, as a challenge names it.
func HostPort(serverURL string) string {
	u, err := url.Parse(serverURL)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// SameServer reports whether two results of ServerURL name one server.
func SameServer(a, b string) bool { return oneLoopback(a) == oneLoopback(b) }

// Lists reports whether a server is among the given ones. All are results of ServerURL.
func Lists(servers []string, server string) bool {
	return slices.ContainsFunc(servers, func(listed string) bool { return SameServer(listed, server) })
}

// ChallengeIsFrom reports whether a client that dialled serverURL may sign nonce.
// Signing another server's would let the dialled one log in there as this user.
func ChallengeIsFrom(serverURL, nonce string) bool {
	host, _, named := strings.Cut(nonce, "|")
	return !named || SameServer("ws://"+strings.ToLower(host), "ws://"+HostPort(serverURL))
}

// oneLoopback spells every name of the loopback host alike.
func oneLoopback(serverURL string) string {
	scheme, address, _ := strings.Cut(serverURL, "://")
	for _, name := range []string{"localhost", "[::1]"} {
		if rest, ok := strings.CutPrefix(address, name); ok && (rest == "" || rest[0] == ':' || rest[0] == '/') {
			return scheme + "://127.0.0.1" + rest
		}
	}
	return serverURL
}
