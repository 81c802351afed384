package wire

import "github.com/shine-dm/shinedm/lib/rules"

// MaxAcks is the most that one AckSessionDelivery takes.
const MaxAcks = 100

// MaxRestored is the most blocks that one RestoreHistory takes.
const MaxRestored = 100

// Submit is the payload of the ops that take blocks. Each reads only its own blobs.
type Submit struct {
	IncomingBlobB64 string `json:"incomingBlobB64,omitempty"`
	OutgoingBlobB64 string `json:"outgoingBlobB64,omitempty"`
	BlobB64         string `json:"blobB64,omitempty"`
	SourceServer    string `json:"sourceServer,omitempty"`
	// Echo, if false, spares the signer's own session the event of what it has just sent.
	Echo *bool `json:"echo,omitempty"`
}

// Submitted answers the ops that take blocks.
type Submitted struct {
	BaseKey                  string        `json:"baseKey"`
	IncomingKey              string        `json:"incomingKey,omitempty"`
	OutgoingKey              string        `json:"outgoingKey,omitempty"`
	MessageKey               string        `json:"messageKey,omitempty"`
	DeliveredWsSessions      int           `json:"deliveredWsSessions"`
	DeliveredWebPushSessions int           `json:"deliveredWebPushSessions"`
	ForwardedServers         int           `json:"forwardedServers"`
	Applied                  bool          `json:"applied"`
	Outcome                  rules.Outcome `json:"outcome"`
	BoundaryMs               uint64        `json:"boundaryMs,omitempty"`
	// WaitsHere says that the recipient lists no server and has no device on this one, so the message may never reach them.
	WaitsHere bool `json:"waitsHere,omitempty"`
	// Relayed tells a peer that neither user lists the server, so the peer may have gone by an old record.
	Relayed bool `json:"relayed,omitempty"`
}

// Ack names one delivered block. With either time set it covers that version only.
type Ack struct {
	MessageKey      string  `json:"messageKey,omitempty"`
	RevisionTimeMs  *uint64 `json:"revisionTimeMs,omitempty"`
	ReencryptedAtMs *uint64 `json:"reencryptedAtMs,omitempty"`
}

// Acks is the payload of AckSessionDelivery: one ack, a list of them, or both.
type Acks struct {
	Ack
	Acks []Ack `json:"acks,omitempty"`
	// Checkpoint is a number that rises as the device's own store does. The session keeps the highest.
	Checkpoint uint64 `json:"checkpoint,omitempty"`
	// Reply, if false, asks for no reply unless the request is refused. On AWS each reply is billed.
	Reply *bool `json:"reply,omitempty"`
}

// Arrived is the payload of SignedMessageArrived.
type Arrived struct {
	MessageKey      string `json:"messageKey"`
	BaseKey         string `json:"baseKey"`
	FromLogin       string `json:"fromLogin"`
	ToLogin         string `json:"toLogin"`
	TargetLogin     string `json:"targetLogin"`
	MessageType     int    `json:"messageType"`
	TimeMs          uint64 `json:"timeMs"`
	Nonce           uint32 `json:"nonce"`
	RevisionTimeMs  uint64 `json:"revisionTimeMs"`
	ReencryptedAtMs uint64 `json:"reencryptedAtMs"`
	Backlog         bool   `json:"backlog"`
	// Paired says of an outgoing copy that the server has its incoming copy too.
	Paired  bool   `json:"paired,omitempty"`
	BlobB64 string `json:"blobB64"`
}

// Restore is the payload of RestoreHistory.
type Restore struct {
	BlobsB64 []string `json:"blobsB64"`
	// WholePairs leaves out an outgoing copy whose incoming copy the server lacks. Its outcome is [Unpaired].
	WholePairs bool `json:"wholePairs,omitempty"`
	// WithoutFiles takes messages whose files the server lacks. It serves those once somebody uploads them.
	WithoutFiles bool `json:"withoutFiles,omitempty"`
}

// Unpaired is the outcome of an outgoing copy that [Restore.WholePairs] has left out.
const Unpaired = "unpaired"

// Alone is the outcome, with [Restore.WholePairs], of an outgoing copy that is stored already without its incoming copy.
const Alone = "alone"

// Restored answers RestoreHistory.
type Restored struct {
	// Outcomes has a rules.Outcome or an error code for each block, in the request's order.
	Outcomes []string `json:"outcomes"`
	// Uploads says where to send each file that a block lacked.
	Uploads []MissingFile `json:"uploads,omitempty"`
	// RetryAfterMs is how long to wait before the blocks whose outcome [MayPass] are sent again.
	RetryAfterMs int64 `json:"retryAfterMs,omitempty"`
}

// Undelivered is the payload of DeliveryFailed: a block that another server did not take.
type Undelivered struct {
	MessageKey string `json:"messageKey"`
	BaseKey    string `json:"baseKey"`
	Server     string `json:"server"`
	// Error is the code of that server's refusal, or CodeUnreachable.
	Error string `json:"error"`
}

// ListUndelivered is the payload of ListUndelivered.
type ListUndelivered struct {
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
	// Waiting also lists the forwards that are still being tried, under [CodeWaiting].
	Waiting bool `json:"waiting,omitempty"`
}

// UndeliveredList answers ListUndelivered.
type UndeliveredList struct {
	Messages []Undelivered `json:"messages"`
	// Pending counts the user's forwards that are still being tried.
	Pending int `json:"pending"`
	// Next is set if there may be another page. Only the first page counts Pending.
	Next string `json:"next,omitempty"`
}
