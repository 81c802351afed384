package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/shine-dm/shinedm/localstack/iam"
	"github.com/shine-dm/shinedm/localstack/lambda"
	"github.com/shine-dm/shinedm/localstack/template"
)

// The services that functions may call, as signatures name them.
const (
	DynamoDB    = "dynamodb"
	S3          = "s3"
	SQS         = "sqs"
	Connections = "execute-api"
)

// Call is one HTTP request to AWS. The SDK's retries are calls of their own.
type Call struct {
	// Instance made the call, or signed its URL.
	lambda.Instance
	Service   string
	Operation string
	Presigned bool
	// Needs is what the role must allow, and Denied the part that it does not.
	Needs, Denied []iam.Need
	// Request and Reply are the bodies, except for S3.
	Request, Reply []byte
	Status         int
	Fault          Fault
	// Conflicted says that it was refused because another call under way held its item or object.
	Conflicted bool
	Start, End time.Time
}

// Writes reports whether the call would change the table.
func (c *Call) Writes() bool {
	return c.Service == DynamoDB &&
		slices.Contains([]string{"PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"}, c.Operation)
}

// During reports whether an invocation made the call.
func (c *Call) During(i lambda.Invocation) bool {
	return !c.Presigned && c.Instance == i.Instance && !c.Start.Before(i.Start) && c.Start.Before(i.End)
}

// describe sets Operation and Needs. A call that it does not know is an error, so that none goes unjudged.
func (c *Call) describe(r *http.Request, socketsAPI string) error {
	_, c.Operation, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	switch c.Service {
	case DynamoDB:
		return c.describeDynamoDB()
	case S3:
		return c.describeS3(r)
	case SQS:
		var input struct{ QueueURL string }
		err := json.Unmarshal(c.Request, &input)
		c.need("sqs:"+strings.TrimSuffix(c.Operation, "Batch"), template.ARN(SQS, path.Base(input.QueueURL)))
		return err
	case Connections:
		c.Operation = map[string]string{
			http.MethodPost: "PostToConnection", http.MethodGet: "GetConnection", http.MethodDelete: "DeleteConnection",
		}[r.Method]
		stage, _, _ := strings.Cut(r.URL.Path[1:], "/")
		// AWS judges this literal resource, whichever connection is meant.
		c.need("execute-api:ManageConnections", template.ARN(Connections, socketsAPI+"/"+stage+"/"+r.Method+"/@connections/{connectionId}"))
		return nil
	}
	return fmt.Errorf("the local stack has no service %q", c.Service)
}

func (c *Call) need(action, resource string) {
	if n := (iam.Need{Action: action, Resource: resource}); !slices.Contains(c.Needs, n) {
		c.Needs = append(c.Needs, n)
	}
}

func (c *Call) describeDynamoDB() error {
	var input struct {
		TableName, IndexName string
		RequestItems         map[string]json.RawMessage
		TransactItems        []map[string]struct{ TableName string }
	}
	if err := json.Unmarshal(c.Request, &input); err != nil {
		return err
	}
	need := func(action, table string) { c.need("dynamodb:"+action, template.ARN(DynamoDB, "table/"+table)) }
	switch {
	case input.TransactItems != nil: // there is no action for the transaction, only for its parts
		for _, item := range input.TransactItems {
			for kind, part := range item {
				need(kind+"Item", part.TableName)
			}
		}
	case input.RequestItems != nil:
		for _, table := range slices.Sorted(maps.Keys(input.RequestItems)) {
			need(c.Operation, table)
		}
	case input.IndexName != "":
		need(c.Operation, input.TableName+"/index/"+input.IndexName)
	default:
		need(c.Operation, cmp.Or(input.TableName, "*"))
	}
	return nil
}

func (c *Call) describeS3(r *http.Request) error {
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	query := r.URL.Query()
	if key == "" && r.Method == http.MethodGet && query.Has("list-type") {
		c.Operation = "ListObjectsV2"
		c.Needs = []iam.Need{listBucket(bucket)}
		return nil
	}
	known := key != "" && r.Header.Get("X-Amz-Copy-Source") == ""
	for name := range query { // any other name selects a subresource, which has actions of its own
		known = known && (strings.HasPrefix(strings.ToLower(name), "x-") || strings.HasPrefix(name, "response-"))
	}
	c.Operation = map[string]string{
		http.MethodGet: "GetObject", http.MethodHead: "HeadObject", http.MethodPut: "PutObject", http.MethodDelete: "DeleteObject",
	}[r.Method]
	if !known || c.Operation == "" {
		return fmt.Errorf("the local stack does not know what this %s of %s needs", r.Method, r.URL.Path)
	}
	c.need("s3:"+strings.Replace(c.Operation, "Head", "Get", 1), "arn:aws:s3:::"+bucket+"/"+key)
	return nil
}

func listBucket(bucket string) iam.Need {
	return iam.Need{Action: "s3:ListBucket", Resource: "arn:aws:s3:::" + bucket}
}
