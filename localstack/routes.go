package localstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/shine-dm/shinedm/localstack/gateway"
	"github.com/shine-dm/shinedm/localstack/template"
	"github.com/shine-dm/shinedm/web"
)

// api is one AWS::ApiGatewayV2::Api with its stage and routes.
type api struct {
	ProtocolType      string
	CorsConfiguration *gateway.CORS

	id, stage string
	throttle  gateway.Throttle
	routes    map[string]gateway.Invoker
}

func (s *Stack) webSocketAPI() (id string, _ *gateway.WebSocketAPI, _ error) {
	a, err := s.readAPI("WEBSOCKET")
	if err != nil {
		return "", nil, err
	}
	routes := gateway.WebSocketRoutes{Connect: a.routes["$connect"], Disconnect: a.routes["$disconnect"], Default: a.routes["$default"]}
	if len(a.routes) != 3 || routes.Connect == nil || routes.Disconnect == nil || routes.Default == nil || a.stage != "ws" {
		return "", nil, errors.New("the local stack needs a WebSocket API with the stage ws and just the routes $connect, $disconnect and $default")
	}
	if s.options.DropDisconnect {
		routes.Disconnect = undelivered{}
	}
	return a.id, gateway.NewWebSocketAPI(a.id, a.stage, routes), nil
}

type undelivered struct{}

func (undelivered) Invoke(context.Context, any) ([]byte, error) {
	return nil, errors.New("not delivered")
}

// frontHandler puts both APIs and the web chat on one host, as CloudFront does.
func (s *Stack) frontHandler(sockets http.Handler) (http.Handler, error) {
	a, err := s.readAPI("HTTP")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/ws", sockets)
	mux.Handle("/", gateway.HTTPAPI(a.routes, a.CorsConfiguration, web.Handler()))
	return mux, nil
}

func (s *Stack) readAPI(protocol string) (*api, error) {
	for _, id := range s.template.IDs("AWS::ApiGatewayV2::Api") {
		a := &api{id: s.template.Ref(id), routes: map[string]gateway.Invoker{}}
		if err := s.template.Properties(id, a); err != nil {
			return nil, err
		}
		if a.ProtocolType == protocol {
			return a, errors.Join(s.readStage(a), s.readRoutes(a))
		}
	}
	return nil, fmt.Errorf("the template has no %s API", protocol)
}

func (s *Stack) readStage(a *api) error {
	for _, id := range s.template.IDs("AWS::ApiGatewayV2::Stage") {
		var stage struct {
			APIID, StageName     string
			DefaultRouteSettings gateway.Throttle
		}
		if err := s.template.Properties(id, &stage); err != nil {
			return err
		}
		if stage.APIID == a.id {
			a.stage, a.throttle = stage.StageName, stage.DefaultRouteSettings
			return nil
		}
	}
	return fmt.Errorf("the template's %s API has no stage", a.ProtocolType)
}

func (s *Stack) readRoutes(a *api) error {
	follower := map[string]string{}
	for _, id := range s.template.IDs("AWS::ApiGatewayV2::Route") {
		var route struct{ APIID, RouteKey, Target string }
		if err := s.template.Properties(id, &route); err != nil {
			return err
		}
		if route.APIID != a.id {
			continue
		}
		// API Gateway may refuse routes that are made at once, so they must form one chain.
		before := fmt.Sprint(s.template.Resources[id].DependsOn)
		if other, taken := follower[before]; taken {
			return fmt.Errorf("the template's %s and %s would be created at once; chain them with DependsOn", other, id)
		}
		follower[before] = id
		function, err := s.integratedFunction(a, strings.TrimPrefix(route.Target, "integrations/"))
		if err == nil {
			err = s.checkPermission(a, function)
		}
		if err != nil {
			return fmt.Errorf("the template's %s: %w", id, err)
		}
		a.routes[route.RouteKey] = a.throttle.Limit(s.functions[function])
	}
	return nil
}

func (s *Stack) integratedFunction(a *api, target string) (string, error) {
	id, err := s.template.Find("AWS::ApiGatewayV2::Integration", target)
	if err != nil {
		return "", err
	}
	var integration struct{ APIID, IntegrationURI, PayloadFormatVersion string }
	if err := s.template.Properties(id, &integration); err != nil {
		return "", err
	}
	if integration.APIID != a.id || a.ProtocolType == "HTTP" && integration.PayloadFormatVersion != "2.0" {
		return "", fmt.Errorf("%s belongs to another API, or its payload format is not 2.0", id)
	}
	// A WebSocket API wraps the function's ARN in a path.
	return s.template.Find(template.FunctionType, path.Base(strings.TrimSuffix(integration.IntegrationURI, "/invocations")))
}

// checkPermission finds the grant without which API Gateway answers every request with 500.
func (s *Stack) checkPermission(a *api, function string) error {
	for _, id := range s.template.IDs("AWS::Lambda::Permission") {
		var grant struct{ FunctionName, Principal, SourceArn string }
		if err := s.template.Properties(id, &grant); err != nil {
			return err
		}
		granted, _ := s.template.Find(template.FunctionType, grant.FunctionName)
		if granted == function && grant.Principal == "apigateway.amazonaws.com" && strings.Contains(grant.SourceArn, ":"+a.id+"/") {
			return nil
		}
	}
	return fmt.Errorf("no AWS::Lambda::Permission lets the %s API invoke %s", a.ProtocolType, function)
}
