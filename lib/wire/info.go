package wire

import "slices"

// Feature names a part of the protocol that an older server may lack.
type Feature string

// The features. docs/protocol.md says which ops and fields belong to each.
const (
	FeatureHistory     Feature = "history"
	FeatureInvites     Feature = "invites"
	FeatureBlocking    Feature = "blocking"
	FeatureUsage       Feature = "usage"
	FeatureWarrants    Feature = "warrants"
	FeatureUserUpdates Feature = "user-updates"
	FeatureAddresses   Feature = "addresses"
	FeatureUndelivered Feature = "undelivered"
)

// ServerInfo answers GetServerInfo.
type ServerInfo struct {
	URL            string `json:"url"`
	Version        string `json:"version"`
	PhysicalRegion string `json:"physicalRegion"`
	Description    string `json:"description"`
	Origin         string `json:"origin"`
	ExtraInfo      string `json:"extraInfo"`
	HTTPURL        string `json:"httpUrl"`
	VAPIDPublicKey string `json:"vapidPublicKey"`
	MaxFileSize    int64  `json:"maxFileSize"`
	// Registration is "open" or "closed". Like the fields below it, it is empty from a server that lists no features.
	Registration string `json:"registration"`
	// PingIntervalMs is how often an idle client should send a Ping.
	PingIntervalMs int64 `json:"pingIntervalMs"`
	// AddressHost is the host in the addresses of the users that the server knows by plain login.
	AddressHost string    `json:"addressHost"`
	Features    []Feature `json:"features"`
	// Directory is where users' records are changed: another server's URL, or DirectorySolana. It is empty if that is here.
	Directory string `json:"directory"`
	// Identity is made once for a store, and an export and import keep it. It tells two names of one server from two servers.
	Identity string `json:"identity"`
	// Generation changes with every import. A client that sees it change knows that the server may have lost data.
	Generation string `json:"generation"`
	// FormerURLs are the public URLs under which this store ran before.
	FormerURLs []string `json:"formerUrls,omitempty"`
	// RetentionMs is the age at which the server erases messages and notes, or 0 if it keeps them.
	RetentionMs int64 `json:"retentionMs,omitempty"`
}

// MaxFormerURLs is how many former URLs a server names.
const MaxFormerURLs = 8

// DirectorySolana is the Directory of a server whose users are on Solana.
const DirectorySolana = "solana"

// Offers reports whether the server lists a feature.
func (i ServerInfo) Offers(feature Feature) bool { return slices.Contains(i.Features, feature) }
