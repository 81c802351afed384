package wire

// Ops that a client may send.
const (
	OpPing                    = "Ping"
	OpGetServerInfo           = "GetServerInfo"
	OpAddUser                 = "AddUser"
	OpCheckInvite             = "CheckInvite"
	OpGetUser                 = "GetUser"
	OpSearchUsers             = "SearchUsers"
	OpAuthChallenge           = "AuthChallenge"
	OpCreateAuthSession       = "CreateAuthSession"
	OpSessionChallenge        = "SessionChallenge"
	OpSessionLogin            = "SessionLogin"
	OpListSessions            = "ListSessions"
	OpCloseActiveSession      = "CloseActiveSession"
	OpUpsertPushToken         = "UpsertPushToken"
	OpSendMessagePair         = "SendMessagePair"
	OpReceiveOutcomingMessage = "ReceiveOutcomingMessage"
	OpReceiveIncomingMessage  = "ReceiveIncomingMessage"
	OpDeleteMessage           = "DeleteMessage"
	OpDeleteConversation      = "DeleteConversation"
	OpAckSessionDelivery      = "AckSessionDelivery"
	OpResendHistory           = "ResendHistory"
	OpSetBlocked              = "SetBlocked"
	OpListBlocked             = "ListBlocked"
	OpGetUsage                = "GetUsage"
	OpUpdateUser              = "UpdateUser"
	OpGetPayer                = "GetPayer"
	OpRefreshUser             = "RefreshUser"
	OpRestoreHistory          = "RestoreHistory"
	OpListUndelivered         = "ListUndelivered"
	OpCompleteMove            = "CompleteMove"
)

// Events that a server sends.
const (
	EventMessageArrived = "SignedMessageArrived"
	EventBacklogDrained = "BacklogDrained"
	EventSessionRevoked = "SessionRevoked"
	EventDeliveryFailed = "DeliveryFailed"
)

// Empty is the payload with no fields.
type Empty struct{}

// Pong answers Ping.
type Pong struct {
	TS int64 `json:"ts"`
}
