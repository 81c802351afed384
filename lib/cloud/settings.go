package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/guard"
	"github.com/shine-dm/shinedm/lib/service/units"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/wire"
)

// largestPut is the most that S3 takes in one request.
const largestPut = 5 << 30

// Settings is the SHINEDM_* variables, which template.yaml fills from its parameters and resources.
type Settings struct {
	Stack, Table, Bucket        string
	FederateQueue, DeliverQueue string // URLs
	SocketsEndpoint             string // the base of @connections
	PublicURL                   string // a wire.ServerURL
	// EdgeToken is what the stack's CloudFront sends with each request.
	EdgeToken string

	RegistrationOpen, OwnUsersOnly, AllowPrivatePeers bool
	RateLimit                                         int
	MaxFileSize                                       int64
	AnonymousUploads                                  int64
	Limits                                            upkeep.Limits
	Hosts                                             directory.Hosts
	Directory, SolanaProgram                          string
	SolanaBudget                                      int

	// These may hold secrets, and are given only to the functions that use them.
	SolanaRPC     string
	SolanaKeypair string // the payer's, as JSON
	PushSecret    string // empty if push is off
	OutboundProxy *url.URL
}

// Limited reports whether the rate limits are on.
func (s *Settings) Limited() bool { return s.RateLimit > 0 }

// GuardedClient returns a client for the addresses that strangers name.
func (s *Settings) GuardedClient() *http.Client {
	return guard.ClientVia(s.OutboundProxy, s.AllowPrivatePeers)
}

func readSettings(getenv func(string) string) (Settings, error) {
	var problems []error
	text := func(name string) string { return strings.TrimSpace(getenv("SHINEDM_" + name)) }
	number := func(name string) int64 {
		n, err := strconv.ParseInt(text(name), 10, 64)
		if err != nil || n < 0 {
			problems = append(problems, fmt.Errorf("SHINEDM_%s is %q, and must be a whole number", name, text(name)))
		}
		return n
	}
	size := func(name string) int64 {
		n, err := units.ParseSize(text(name))
		if err != nil {
			problems = append(problems, fmt.Errorf("SHINEDM_%s: %w", name, err))
		}
		return n
	}
	// A parameter whose name ends in Days takes a bare number as that.
	days := func(name string) time.Duration {
		written := text(name)
		if _, err := strconv.Atoi(written); err == nil {
			written += "d"
		}
		age, err := units.ParseRetention(written)
		if err != nil {
			problems = append(problems, fmt.Errorf("SHINEDM_%s: %w", name, err))
		}
		return age
	}
	s := Settings{
		Stack: text("STACK"), Table: text("TABLE"), Bucket: text("BUCKET"),
		FederateQueue: text("FEDERATE_QUEUE"), DeliverQueue: text("DELIVER_QUEUE"),
		SocketsEndpoint: text("SOCKETS_ENDPOINT"), EdgeToken: text("EDGE_TOKEN"),
		OwnUsersOnly: text("SERVE") == "own-users", AllowPrivatePeers: text("ALLOW_PRIVATE_PEERS") == "true",
		RateLimit: int(number("RATE_LIMIT")), MaxFileSize: size("MAX_FILE_SIZE"),
		Directory: text("DIRECTORY"), SolanaRPC: text("SOLANA_RPC"), SolanaProgram: text("SOLANA_PROGRAM"),
		SolanaKeypair: text("SOLANA_KEYPAIR"),
		PushSecret:    text("PUSH_SECRET"), AnonymousUploads: size("ANONYMOUS_UPLOADS"),
		Limits: upkeep.Limits{
			Quota: size("QUOTA"), HostQuota: size("HOST_QUOTA"),
			Retention: days("RETENTION_DAYS"), CollectAfter: days("COLLECT_AFTER_DAYS"),
		},
	}
	if s.SolanaKeypair != "" {
		s.SolanaBudget = int(number("SOLANA_BUDGET"))
	}
	if s.MaxFileSize < 1 || s.MaxFileSize > largestPut {
		problems = append(problems, errors.New("SHINEDM_MAX_FILE_SIZE must be between 1 byte and 5GiB"))
	}
	var err error
	if s.PublicURL, err = wire.ServerURL(text("PUBLIC_URL")); err != nil {
		problems = append(problems, fmt.Errorf("SHINEDM_PUBLIC_URL: %w", err))
	}
	// Beside a directory that is only read, open registration would let anyone take a name that is listed there.
	isTrial := wire.IsLoopback(s.PublicURL) && s.Directory == "" && (s.SolanaRPC == "" || s.SolanaKeypair != "")
	s.RegistrationOpen = text("REGISTRATION") == "open" || text("REGISTRATION") == "auto" && isTrial
	if s.Hosts, err = directory.ParseHosts([]string{text("FEDERATE_WITH")}, text("ADDRESS_HOST"), s.recordKeeper()); err != nil {
		problems = append(problems, err)
	}
	if !s.Hosts.Federates() {
		s.Limits.HostQuota = 0
	}
	if s.OutboundProxy, err = guard.ParseProxy(text("OUTBOUND_PROXY")); err != nil {
		problems = append(problems, fmt.Errorf("SHINEDM_OUTBOUND_PROXY: %w", err))
	}
	return s, errors.Join(problems...)
}

// recordKeeper returns the URL of the server that keeps the users' records, or "" if Solana does.
func (s *Settings) recordKeeper() string {
	switch {
	case s.Directory != "":
		url, _ := wire.TypedServerURL(s.Directory) // The functions that use the directory refuse a bad one.
		return url
	case s.SolanaProgram != "":
		return ""
	}
	return s.PublicURL
}
