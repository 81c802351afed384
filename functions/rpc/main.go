// Command rpc is the Lambda function that answers POST /rpc and GET /healthz.
package main

import (
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/shine-dm/shinedm/lib/cloud"
	"github.com/shine-dm/shinedm/lib/cloud/apigateway"
	"github.com/shine-dm/shinedm/lib/cloud/requests"
	"github.com/shine-dm/shinedm/lib/cloud/sockets"
	"github.com/shine-dm/shinedm/lib/core/rpc"
	"github.com/shine-dm/shinedm/lib/store"
	"github.com/shine-dm/shinedm/lib/store/dynamo"
)

func main() { cloud.Start(build) }

func build(env *cloud.Env) (apigateway.HTTPHandler, error) {
	table := dynamo.New(dynamodb.NewFromConfig(env.AWS), env.Table)
	c, _, err := requests.NewCore(env, table, requests.Parts{Sockets: sockets.New(env), Payer: requests.NewPayer})
	mux := http.NewServeMux()
	mux.Handle("POST /rpc", rpc.Handler(c))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		// Any read checks the schema version too.
		if _, err := store.CheckHost(r.Context(), table, env.Hosts.Own); err != nil {
			env.Log.Error("the table cannot be used", "error", err)
			http.Error(w, "the table cannot be used", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "ok\n")
	})
	return apigateway.HTTP(env, mux), err
}
