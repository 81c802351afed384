package bridge_test

import (
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/shine-dm/shinedm/e2e/rig"
	"github.com/shine-dm/shinedm/lib/client/bridge"
)

// described is openapi.yaml, made stricter than its readers need: an answer may have no field that it does not name.
var described = sync.OnceValue(func() *openapi3.T {
	spec := must(openapi3.NewLoader().LoadFromFile("openapi.yaml"))
	for _, schema := range spec.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false)
	}
	return spec
})

// describedRoutes returns each operation by its pattern.
var describedRoutes = sync.OnceValue(func() map[string]*routers.Route {
	routes := map[string]*routers.Route{}
	for path, item := range described().Paths.Map() {
		for method, operation := range item.Operations() {
			pattern := method + " " + strings.Replace(path, "/send/{to}", "/send/{to...}", 1)
			routes[pattern] = &routers.Route{Spec: described(), Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return routes
})

// checkDescribed holds an answer against openapi.yaml. Every request of these tests comes through it.
func checkDescribed(t testing.TB, response *http.Response, body string) {
	t.Helper()
	if _, measuring := t.(*testing.B); measuring || response.StatusCode == http.StatusUnauthorized {
		return
	}
	mux := http.NewServeMux()
	for pattern := range describedRoutes() {
		mux.Handle(pattern, http.NotFoundHandler())
	}
	_, pattern := mux.Handler(response.Request)
	route := describedRoutes()[pattern]
	if route == nil {
		t.Errorf("openapi.yaml lacks %s %s", response.Request.Method, response.Request.URL.Path)
		return
	}
	err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: response.Request, Route: route},
		Status:                 response.StatusCode,
		Header:                 response.Header,
		Body:                   io.NopCloser(strings.NewReader(body)),
		Options:                &openapi3filter.Options{IncludeResponseStatus: true},
	})
	if err != nil {
		t.Errorf("%s answered %d %s, which openapi.yaml does not allow: %v", pattern, response.StatusCode, body, err)
	}
}

func TestOpenAPIDescribesEveryRoute(t *testing.T) {
	spec := must(openapi3.NewLoader().LoadFromFile("openapi.yaml"))
	rig.Must(t, spec.Validate(t.Context()))
	if got := slices.Sorted(maps.Keys(describedRoutes())); !slices.Equal(got, bridge.Patterns()) {
		t.Errorf("openapi.yaml has %q, and the bridge %q", got, bridge.Patterns())
	}
	newWorld(t, "").ask(200, string(must(os.ReadFile("openapi.yaml"))), "GET /openapi.yaml", "")
}
