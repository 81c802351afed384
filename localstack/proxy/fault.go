package proxy

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
)

// Fault is what goes wrong with a call.
type Fault string

// The faults. With the first four the service never sees the call.
const (
	// Throttle refuses the call as its service does under load.
	Throttle Fault = "throttle"
	// Conflict fails a write to the table or the bucket as if another held its item or object. Other calls pass.
	Conflict Fault = "conflict"
	// ServerError answers 500.
	ServerError Fault = "server error"
	// KillBefore kills the calling process.
	KillBefore Fault = "kill before"
	// LoseReply makes the call, and then cuts the connection.
	LoseReply Fault = "lose reply"
	// KillAfter makes the call, and kills the calling process before it has the reply.
	KillAfter Fault = "kill after"
)

func throttle(w http.ResponseWriter, c *Call) {
	switch {
	case c.Operation == "TransactWriteItems":
		cancelTransaction(w, c, "ThrottlingError")
	case c.Service == S3:
		refuse(w, c, http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate.")
	case c.Service == Connections:
		refuse(w, c, http.StatusTooManyRequests, "LimitExceededException", "Rate exceeded")
	default:
		refuse(w, c, http.StatusBadRequest, "ThrottlingException", "Rate exceeded")
	}
}

func conflict(w http.ResponseWriter, c *Call) {
	switch c.Operation {
	case "TransactWriteItems":
		cancelTransaction(w, c, "TransactionConflict")
	case "PutObject":
		c.Status = http.StatusConflict
		refuse(w, c, c.Status, "ConditionalRequestConflict", "A conflicting conditional operation is currently in progress against this resource.")
	default:
		refuse(w, c, http.StatusBadRequest, "TransactionConflictException", "Transaction is ongoing for the item")
	}
}

// cancelTransaction blames the last item. The SDK retries no cancelled transaction.
func cancelTransaction(w http.ResponseWriter, c *Call, code string) {
	var input struct{ TransactItems []json.RawMessage }
	_ = json.Unmarshal(c.Request, &input) // describe has parsed it
	reasons := make([]map[string]string, len(input.TransactItems))
	for i := range reasons {
		reasons[i] = map[string]string{"Code": "None"}
		if i == len(reasons)-1 {
			reasons[i]["Code"] = code
		}
	}
	writeJSON(w, http.StatusBadRequest, "TransactionCanceledException",
		map[string]any{"Message": "Transaction cancelled [" + code + "]", "CancellationReasons": reasons})
}

func deny(w http.ResponseWriter, c *Call, why string) {
	switch c.Service {
	case S3:
		refuse(w, c, http.StatusForbidden, "AccessDenied", why)
	case DynamoDB:
		refuse(w, c, http.StatusBadRequest, "AccessDeniedException", why)
	default:
		refuse(w, c, http.StatusForbidden, "AccessDeniedException", why)
	}
}

func refuse(w http.ResponseWriter, c *Call, status int, code, message string) {
	if c.Service != S3 {
		writeJSON(w, status, code, map[string]any{"message": message})
		return
	}
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, html.EscapeString(message))
}

func writeJSON(w http.ResponseWriter, status int, code string, body map[string]any) {
	body["__type"] = code
	w.Header().Set("Content-Type", "application/x-amz-json-1.0")
	w.Header().Set("X-Amzn-Errortype", code)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
