package wire

// This file is the table of refusals. A test holds that docs/protocol.md names each.

// statuses has the HTTP status of each code.
var statuses = map[string]int{}

// row adds a refusal to the table, and returns its code.
func row(status int, code string) string {
	statuses[code] = status
	return code
}

// Any request can get these.
var (
	CodeEmptyJSON            = row(400, "EMPTY_JSON")
	CodeBadJSON              = row(400, "BAD_JSON")
	CodeNoOp                 = row(400, "NO_OP")
	CodeUnknownOp            = row(400, "UNKNOWN_OP")
	CodeNoPayload            = row(400, "NO_PAYLOAD")
	CodeBadPayload           = row(400, "BAD_PAYLOAD")
	CodeBadRequestFormat     = row(400, "BAD_REQUEST_FORMAT")
	CodeBadFields            = row(400, "BAD_FIELDS")
	CodeBadBase64            = row(400, "BAD_BASE64")
	CodeTooLarge             = row(413, "TOO_LARGE")
	CodeRateLimited          = row(429, "RATE_LIMITED")
	CodeInternalError        = row(500, "INTERNAL_ERROR")
	CodeUnavailable          = row(503, "UNAVAILABLE")
	CodeDirectoryUnavailable = row(503, "DIRECTORY_UNAVAILABLE")
)

// These are about users and their records.
var (
	CodeBadLogin           = row(400, "BAD_LOGIN")
	CodeBadKeyFormat       = row(400, "BAD_KEY_FORMAT")
	CodeTooManyBlocked     = row(400, "TOO_MANY_BLOCKED")
	CodePayerEmpty         = row(402, "PAYER_EMPTY")
	CodeRegistrationClosed = row(403, "REGISTRATION_CLOSED")
	CodeBadInvite          = row(403, "BAD_INVITE")
	CodeRecordElsewhere    = row(403, "RECORD_ELSEWHERE")
	CodeHostNotAllowed     = row(403, "HOST_NOT_ALLOWED")
	CodeMovedAway          = row(403, "MOVED_AWAY")
	CodeUserNotFound       = row(404, "USER_NOT_FOUND")
	CodeUserAlreadyExists  = row(409, "USER_ALREADY_EXISTS")
	CodeVersionConflict    = row(409, "VERSION_CONFLICT")
	CodeStillListed        = row(409, "STILL_LISTED")
	CodeUserDeleted        = row(410, "USER_DELETED")
)

// These are about logins and sessions.
var (
	CodeEmptyLogin              = row(400, "EMPTY_LOGIN")
	CodeEmptyStoragePwd         = row(400, "EMPTY_STORAGE_PWD")
	CodeEmptySessionID          = row(400, "EMPTY_SESSION_ID")
	CodeEmptySessionKey         = row(400, "EMPTY_SESSION_KEY")
	CodeEmptySignature          = row(400, "EMPTY_SIGNATURE")
	CodeEmptyAuthNonce          = row(400, "EMPTY_AUTH_NONCE")
	CodeEmptyDeviceKey          = row(400, "EMPTY_DEVICE_KEY")
	CodeAlreadyAuthed           = row(400, "ALREADY_AUTHED")
	CodeNoStep1Context          = row(400, "NO_STEP1_CONTEXT")
	CodeNoChallenge             = row(400, "NO_CHALLENGE")
	CodeLoginMismatch           = row(400, "LOGIN_MISMATCH")
	CodeAuthNonceMismatch       = row(400, "AUTH_NONCE_MISMATCH")
	CodeSessionIDMismatch       = row(400, "SESSION_ID_MISMATCH")
	CodeTimeSkew                = row(400, "TIME_SKEW")
	CodeUnknownUser             = row(422, "UNKNOWN_USER")
	CodeDeviceKeyNotActual      = row(422, "DEVICE_KEY_NOT_ACTUAL")
	CodeSessionKeyNotActual     = row(422, "SESSION_KEY_NOT_ACTUAL")
	CodeUnsupportedKeyAlgorithm = row(422, "UNSUPPORTED_KEY_ALGORITHM")
	CodeNotAuthenticated        = row(422, "NOT_AUTHENTICATED")
	CodeSessionNotFound         = row(422, "SESSION_NOT_FOUND")
	CodeSessionOfAnotherUser    = row(422, "SESSION_OF_ANOTHER_USER")
)

// These are about blocks and their signers.
var (
	CodeBadBlock         = row(400, "BAD_BLOCK")
	CodeBadMessageType   = row(400, "BAD_MESSAGE_TYPE")
	CodePairMismatch     = row(400, "PAIR_MISMATCH")
	CodeNotOurUser       = row(403, "NOT_OUR_USER")
	CodeNotYours         = row(403, "NOT_YOURS")
	CodeNotAccepted      = row(403, "NOT_ACCEPTED")
	CodeUserSuspended    = row(403, "USER_SUSPENDED")
	CodeQuotaExceeded    = row(403, "QUOTA_EXCEEDED")
	CodeExpired          = row(410, "EXPIRED")
	CodeBadSignature     = row(422, "BAD_SIGNATURE")
	CodeTimeInFuture     = row(422, "TIME_IN_FUTURE")
	CodeFileSizeMismatch = row(422, "FILE_SIZE_MISMATCH")
	CodeFileNotFound     = row(422, "FILE_NOT_FOUND") // A download gives it with 404.
	CodeStorageFull      = row(507, "STORAGE_FULL")
)

// These are about uploads.
var (
	CodeBadHash         = row(400, "BAD_HASH")
	CodeBadSize         = row(400, "BAD_SIZE")
	CodeHashMismatch    = row(400, "HASH_MISMATCH")
	CodeSizeMismatch    = row(400, "SIZE_MISMATCH")
	CodeBadWarrant      = row(400, "BAD_WARRANT")
	CodeWarrantRequired = row(403, "WARRANT_REQUIRED")
	CodeBadUploadURL    = row(403, "BAD_UPLOAD_URL")
	CodeTooSlow         = row(408, "TOO_SLOW")
)

// These are no refusals. They are the Error of an [Undelivered] block that has no refusal to show.
const (
	// CodeWaiting says that the forward is still being tried.
	CodeWaiting = "WAITING"
	// CodeUnreachable says that the other server never answered.
	CodeUnreachable = "UNREACHABLE"
	// CodeRefused says that the other server gave a code that cannot be shown.
	CodeRefused = "REFUSED"
)

// MayPass reports whether a block that RestoreHistory refused with code may be taken later, with nobody's help.
func MayPass(code string) bool {
	switch code {
	case CodeRateLimited, CodeDirectoryUnavailable, CodeTimeInFuture, CodeStorageFull, CodeUnavailable, CodeInternalError:
		return true
	}
	return false
}
