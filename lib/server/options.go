package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/lib/service/directory"
	"github.com/shine-dm/shinedm/lib/service/directory/remote"
	"github.com/shine-dm/shinedm/lib/service/directory/solana"
	"github.com/shine-dm/shinedm/lib/service/files"
	"github.com/shine-dm/shinedm/lib/service/guard"
	"github.com/shine-dm/shinedm/lib/service/upkeep"
	"github.com/shine-dm/shinedm/lib/wire"
)

// Defaults of the flags that have one.
const (
	DefaultListen = "127.0.0.1:7070"
	DefaultData   = "shinedm-data"
)

// Options are the operator's settings; "shinedm serve --help" describes each.
// The zero value serves on DefaultListen from DefaultData, with no rate limits.
type Options struct {
	Listen    string
	Data      string
	PublicURL string
	// Domain turns HTTPS on, with a certificate from Let's Encrypt.
	Domain         string
	TrustedProxies []string
	MetricsListen  string

	RateLimit   int
	MaxFileSize int64
	// Registration is "open" or "closed". If empty it is open only on loopback, with no directory or with a payer.
	Registration      string
	OwnUsersOnly      bool
	AllowPrivatePeers bool
	OutboundProxy     string

	upkeep.Limits
	// AnonymousUploads is the bytes a day that need no warrant. It is the default if 0, and none with WarrantsOnly.
	AnonymousUploads int64
	WarrantsOnly     bool
	MinFree          int64

	FederateWith []string
	AddressHost  string

	Directory     string
	SolanaRPC     string
	SolanaProgram string
	// SolanaPayer is the path of a keypair file. SolanaBudget is the transactions a day that it pays for.
	SolanaPayer  string
	SolanaBudget int

	Version string
	Log     *slog.Logger

	// Simulated, if set, takes the place of the machine's network. No flag sets it.
	Simulated *Simulated
}

// Simulated is what a server needs to run in a simulation.
type Simulated struct {
	// Listener has a *net.TCPAddr.
	Listener net.Listener
	// Client reaches the directory, peers and push services.
	Client *http.Client
	// SweepEvery replaces the few seconds between two looks for work, which would be most of a simulated hour's cost.
	SweepEvery time.Duration
}

// clean fills in defaults, and takes a domain also as people paste it.
func (o *Options) clean() error {
	o.Log = cmp.Or(o.Log, slog.Default())
	o.Data = cmp.Or(o.Data, DefaultData)
	o.MaxFileSize = cmp.Or(o.MaxFileSize, files.DefaultMaxSize)
	if o.AnonymousUploads = cmp.Or(o.AnonymousUploads, files.DefaultAnonymousUploads); o.WarrantsOnly {
		o.AnonymousUploads = 0
	}
	if o.MinFree > 0 {
		o.MinFree = max(o.MinFree, leastMinFree)
	}
	o.Domain = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(o.Domain)), "https://"), "/")
	if strings.ContainsAny(o.Domain, ":/ ") {
		return fmt.Errorf("--domain takes a host name alone, such as chat.example, not %q", o.Domain)
	}
	return nil
}

func (o *Options) limited() bool { return o.RateLimit > 0 }

func (o *Options) listenAddress() string {
	if o.Domain != "" {
		return cmp.Or(o.Listen, ":443")
	}
	return cmp.Or(o.Listen, DefaultListen)
}

// publicURL is the server's name for clients and peers.
func (o *Options) publicURL(listening *net.TCPAddr) (string, error) {
	if given := cmp.Or(o.PublicURL, o.Domain); given != "" {
		spell := wire.TypedServerURL
		if o.Domain != "" {
			spell = wire.ServerURL // this server has a certificate, whatever its name
		}
		url, err := spell(given)
		if err != nil {
			return "", fmt.Errorf("--public-url: %w", err)
		}
		if !strings.HasSuffix(url, "/ws") {
			return "", fmt.Errorf("--public-url: nobody could connect to %s; give the server a host name of its own, "+
				"or end the path with /ws, as in %s/ws", url, strings.TrimSuffix(url, "/"))
		}
		return url, nil
	}
	address := *listening
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
		o.Log.Warn("only clients on this machine can log in until --public-url gives the address that others use")
	}
	return wire.ServerURL("ws://" + address.String())
}

// source returns nil if there is no directory.
func (o *Options) source(self string) (directory.Source, error) {
	switch {
	case o.Directory != "" && o.SolanaRPC != "":
		return nil, errors.New("give --directory or --solana-rpc, not both")
	case (o.SolanaRPC == "") != (o.SolanaProgram == ""):
		return nil, errors.New("--solana-rpc and --solana-program go together")
	case o.SolanaPayer != "" && o.SolanaRPC == "":
		return nil, errors.New("--solana-payer needs --solana-rpc and --solana-program")
	case o.SolanaRPC != "":
		return solana.New(o.SolanaRPC, o.SolanaProgram)
	case o.Directory != "" && o.Simulated != nil:
		return remote.NewVia(o.Simulated.Client, o.Directory, self)
	case o.Directory != "":
		return remote.New(o.Directory, self)
	}
	return nil, nil
}

// payer returns nil if the server writes nothing on Solana.
func (o *Options) payer(source directory.Source) (directory.Payer, error) {
	chain, ok := source.(*solana.Source)
	if !ok || o.SolanaPayer == "" {
		return nil, nil
	}
	payer, err := solana.OpenPayer(chain, o.SolanaPayer)
	if err != nil {
		return nil, fmt.Errorf("--solana-payer: %w", err)
	}
	return payer, nil
}

// hosts takes the default address host from the server that keeps the users' records.
func (o *Options) hosts(source directory.Source, self string) (directory.Hosts, error) {
	if source != nil {
		self = source.Name()
	}
	if self == wire.DirectorySolana {
		self = ""
	}
	return directory.ParseHosts(o.FederateWith, o.AddressHost, self)
}

// outside returns the client for the addresses that strangers name.
func (o *Options) outside() (*http.Client, error) {
	if o.Simulated != nil {
		return o.Simulated.Client, nil
	}
	proxy, err := guard.ParseProxy(o.OutboundProxy)
	if err != nil {
		return nil, fmt.Errorf("--outbound-proxy: %w", err)
	}
	if proxy == nil && cmp.Or(os.Getenv("HTTPS_PROXY"), os.Getenv("https_proxy")) != "" {
		o.Log.Warn("HTTPS_PROXY is not used for peers and push services; if it is this network's only way out, give it as --outbound-proxy")
	}
	return guard.ClientVia(proxy, o.AllowPrivatePeers), nil
}

// registrationOpen is by default true only for a trial on one machine. A server that other machines
// can reach is none, whatever its URL: registering and sending need no login.
func (o *Options) registrationOpen(url string, listening *net.TCPAddr) bool {
	if o.Registration != "" {
		return o.Registration == "open"
	}
	return wire.IsLoopback(url) && listening.IP.IsLoopback() && len(o.TrustedProxies) == 0 && o.addsUsers()
}

// addsUsers reports whether AddUser makes a record that counts. Beside a directory that the server
// only reads, anyone could take a name that is in it.
func (o *Options) addsUsers() bool {
	return o.Directory == "" && (o.SolanaRPC == "" || o.SolanaPayer != "")
}
