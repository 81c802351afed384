package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/admin"
	"github.com/shine-dm/shinedm/lib/server"
	"github.com/shine-dm/shinedm/lib/service/units"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
)

type serveCmd struct {
	Listen    string `env:"SHINEDM_LISTEN" placeholder:"HOST:PORT" help:"Where to listen (default: 127.0.0.1:7070, or :443 with --domain)."`
	Data      string `env:"SHINEDM_DATA" default:"shinedm-data" placeholder:"DIR" help:"Where to keep messages and files (default: ${default})."`
	PublicURL string `env:"SHINEDM_PUBLIC_URL" name:"public-url" placeholder:"URL" help:"The address that clients and peers use, such as wss://chat.example/ws (default: from --domain or --listen)."`

	Domain       string   `env:"SHINEDM_DOMAIN" placeholder:"NAME" help:"Serve HTTPS for this name, with a certificate from Let's Encrypt, whose terms you thereby accept."`
	TrustedProxy []string `env:"SHINEDM_TRUSTED_PROXY" placeholder:"RANGE" help:"Believe X-Forwarded-For from this address or range. Repeatable."`

	Registration      registration `env:"SHINEDM_REGISTRATION" placeholder:"open|closed" help:"Whether anyone may register (default: closed, but open on loopback unless a directory is only read)."`
	Serve             served       `env:"SHINEDM_SERVE" placeholder:"all|own-users" help:"Whose messages to take: all (default), or only those of users who list this server."`
	RateLimit         uint16       `env:"SHINEDM_RATE_LIMIT" default:"20" placeholder:"N" help:"Messages a second for one signer (default: ${default}). 0 turns all rate and connection limits off."`
	MaxFileSize       byteSize     `env:"SHINEDM_MAX_FILE_SIZE" placeholder:"SIZE" help:"The largest encrypted file, in bytes or as in 20MiB (default: a 100 MiB file fits)."`
	AllowPrivatePeers bool         `env:"SHINEDM_ALLOW_PRIVATE_PEERS" help:"Dial peers and push services at private addresses and without TLS. Users name these, so only for networks where you trust them."`
	OutboundProxy     string       `env:"SHINEDM_OUTBOUND_PROXY" placeholder:"URL" help:"Reach peers and push services through this HTTP proxy."`

	Quota            sizeLimit `env:"SHINEDM_QUOTA" placeholder:"SIZE" help:"The most that one signer may store (default: no limit)."`
	AnonymousUploads sizeLimit `env:"SHINEDM_ANONYMOUS_UPLOADS" default:"10GiB" placeholder:"SIZE" help:"What may be uploaded in a day with no signed message, as SHiNE's own clients do (default: ${default}). 0 refuses all such uploads."`
	Retention        retention `env:"SHINEDM_RETENTION" placeholder:"AGE" help:"Erase messages older than this from the server, such as 90d or 6mo (default: never). Devices keep their copies."`
	CollectAfter     retention `env:"SHINEDM_COLLECT_AFTER" placeholder:"AGE" help:"Remove files that no message lists, once they are this old (default: only by admin gc)."`
	MinFree          sizeLimit `env:"SHINEDM_MIN_FREE" default:"512MiB" placeholder:"SIZE" help:"Refuse uploads that would leave less disk space than this (default: ${default})."`

	FederateWith []string  `env:"SHINEDM_FEDERATE_WITH" placeholder:"HOST" help:"Exchange messages by address with this host's users. * is any host, and !HOST excludes one. Repeatable."`
	AddressHost  string    `env:"SHINEDM_ADDRESS_HOST" placeholder:"HOST" help:"The host in this server's users' addresses (default: that of --directory, or else of --public-url). It cannot change once it has been used."`
	HostQuota    sizeLimit `env:"SHINEDM_HOST_QUOTA" default:"10GiB" placeholder:"SIZE" help:"The most that all the users of one other host may store here (default: ${default}). 0 is no limit."`

	Directory     string `env:"SHINEDM_DIRECTORY" placeholder:"URL" help:"Take users from another server."`
	SolanaRPC     string `env:"SHINEDM_SOLANA_RPC" name:"solana-rpc" placeholder:"URL" help:"Take users from Solana, through this JSON-RPC node."`
	SolanaProgram string `env:"SHINEDM_SOLANA_PROGRAM" placeholder:"ID" help:"The Solana program that owns the users' records."`
	SolanaPayer   string `env:"SHINEDM_SOLANA_PAYER" placeholder:"FILE" help:"Write registrations and changes on Solana, and pay for them from this keypair file."`
	SolanaBudget  uint16 `env:"SHINEDM_SOLANA_BUDGET" default:"500" placeholder:"N" help:"The transactions a day that --solana-payer pays for (default: ${default})."`

	MetricsListen string     `env:"SHINEDM_METRICS_LISTEN" placeholder:"HOST:PORT" help:"Serve Prometheus metrics and profiles here. Keep it private."`
	LogLevel      slog.Level `env:"SHINEDM_LOG_LEVEL" default:"info" placeholder:"LEVEL" help:"debug, info (default), warn or error."`
	LogJSON       bool       `env:"SHINEDM_LOG_JSON" name:"log-json" help:"Write the log as JSON lines."`
}

func (*serveCmd) Help() string {
	return `Examples:

    shinedm serve
    shinedm serve --domain chat.example --data /var/lib/shinedm
    shinedm serve --domain chat.example --quota 2GiB --federate-with '*'`
}

func (c *serveCmd) Run(ctx context.Context) error {
	defer runtime.KeepAlive(tuneCollector())
	log := c.logger()
	s, err := server.Start(server.Options{
		Listen: c.Listen, Data: c.Data, PublicURL: c.PublicURL,
		Domain: c.Domain, TrustedProxies: c.TrustedProxy, MetricsListen: c.MetricsListen,
		RateLimit: int(c.RateLimit), MaxFileSize: int64(c.MaxFileSize),
		Registration: string(c.Registration), OwnUsersOnly: c.Serve == "own-users", AllowPrivatePeers: c.AllowPrivatePeers,
		Directory: c.Directory, SolanaRPC: c.SolanaRPC, SolanaProgram: c.SolanaProgram,
		SolanaPayer: c.SolanaPayer, SolanaBudget: int(c.SolanaBudget),
		Limits: upkeep.Limits{
			Quota: int64(c.Quota), HostQuota: int64(c.HostQuota), Retention: time.Duration(c.Retention), CollectAfter: time.Duration(c.CollectAfter),
		},
		AnonymousUploads: int64(c.AnonymousUploads), WarrantsOnly: c.AnonymousUploads == 0, MinFree: int64(c.MinFree),
		FederateWith: c.FederateWith, AddressHost: c.AddressHost, OutboundProxy: c.OutboundProxy,
		Version: version, Log: log,
	})
	if err != nil {
		return err
	}
	log.Info("serving", "listen", s.Addr().String(), "url", s.URL(), "data", c.Data, "version", version)
	c.logErasures(log)
	if s.TakesInvites() {
		if c.Registration == "" {
			log.Info("registration is closed, which is the default for a public URL; " +
				"invite people with `shinedm admin invite`, or let anyone in with --registration open")
		}
		if err := printFirstInvite(ctx, admin.Data{Store: s.Store()}, s.URL()); err != nil {
			log.Warn("no first invitation was made; `shinedm admin invite` makes one", "error", err)
		}
	}
	fmt.Printf("shinedm is ready. Chat at %s or connect clients to %s\n", s.HTTPURL(), s.URL())
	select {
	case <-ctx.Done():
	case err = <-s.Failed():
	}
	log.Info("stopping")
	return errors.Join(err, s.Close())
}

// logErasures says in words what the settings will destroy.
func (c *serveCmd) logErasures(log *slog.Logger) {
	if c.Retention > 0 {
		log.Info("messages are erased from this server once they are older than " + units.AgeInWords(time.Duration(c.Retention)))
	}
	if c.CollectAfter > 0 {
		log.Info("files that no message lists are removed once they are older than " + units.AgeInWords(time.Duration(c.CollectAfter)))
	}
}

func (c *serveCmd) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogJSON {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}

type (
	registration string
	served       string
)

func (r *registration) UnmarshalText(text []byte) error { return oneOf(r, text, "open", "closed") }

func (s *served) UnmarshalText(text []byte) error { return oneOf(s, text, "all", "own-users") }

// oneOf takes a word in any letter case. An empty one leaves the default.
func oneOf[T ~string](into *T, text []byte, first, second T) error {
	*into = T(strings.ToLower(strings.TrimSpace(string(text))))
	if *into != "" && *into != first && *into != second {
		return fmt.Errorf("must be %s or %s, not %q", first, second, text)
	}
	return nil
}
