package wire

import (
	"slices"

	"github.com/shine-dm/shinedm/lib/envelope"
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
	// Registration is "open" or "closed". Like the fields below it, it is empty from a plain SHiNE server.
	Registration string `json:"registration"`
	// PingIntervalMs is how often an idle client should send a Ping.
	PingIntervalMs int64 `json:"pingIntervalMs"`
	// AddressHost is the host in the addresses of the users that the server knows by plain login.
	AddressHost string `json:"addressHost"`
	// Features is the same on every server that has an HTTPURL, so no client needs to read it.
	Features []string `json:"features"`
	// Directory is where users' records are changed: another server's URL, or DirectorySolana. It is empty if that is here.
	Directory string `json:"directory"`
	// SolanaProgram is the id of the program that keeps the users' records, if Directory is DirectorySolana.
	SolanaProgram string `json:"solanaProgram,omitempty"`
	// SolanaPayer is the address of the wallet with which the server writes AddUser and UpdateUser on chain, if it does.
	SolanaPayer string `json:"solanaPayer,omitempty"`
	// Identity is made once for a store, and an export and import keep it. It tells two names of one server from two servers.
	Identity string `json:"identity"`
	// Generation changes with every import. A client that sees it change knows that the server may have lost data.
	Generation string `json:"generation"`
	// FormerURLs are the public URLs under which this store ran before.
	FormerURLs []string `json:"formerUrls,omitempty"`
	// RetentionMs is the age at which the server erases messages and notes, or 0 if it keeps them.
	RetentionMs int64 `json:"retentionMs,omitempty"`
	// RateLimit is how many blocks a second one signer may store, or 0 if all rates are unlimited.
	RateLimit int `json:"rateLimit,omitempty"`
}

// Payer answers GetPayer. It is zero on a server that has none.
type Payer struct {
	Address  string `json:"address"`
	Lamports uint64 `json:"lamports"`
	// Budget is how many transactions the server pays for in a day, and Spent how many it has today.
	Budget int64 `json:"budget"`
	Spent  int64 `json:"spent"`
}

// MaxFormerURLs is how many former URLs a server names.
const MaxFormerURLs = 8

// DirectorySolana is the Directory of a server whose users are on Solana.
const DirectorySolana = "solana"

// Greet is the payload of GetServerInfo. A device that is about to log in can name its user and its session.
type Greet struct {
	Login     string `json:"login,omitempty"`
	SessionID string `json:"sessionId,omitempty"`
}

// Greeting answers GetServerInfo. For a field that is missing, a client asks with the op itself.
type Greeting struct {
	ServerInfo
	// TS is what Ping would answer.
	TS int64 `json:"ts,omitempty"`
	// User is what GetUser would answer for Greet's login.
	User *FoundUser `json:"user,omitempty"`
	// Nonce is what SessionChallenge would answer for Greet's session.
	Nonce string `json:"nonce,omitempty"`
}

// TakesFiles reports whether none of the files is too large for the server.
func (i ServerInfo) TakesFiles(files []envelope.Attachment) bool {
	return !slices.ContainsFunc(files, func(file envelope.Attachment) bool { return file.Size > uint64(i.MaxFileSize) })
}
