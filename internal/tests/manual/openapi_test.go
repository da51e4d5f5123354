package manual

import (
	"bytes"
	"context"
	"encoding/json"
	"go/ast"
	"go/constant"
	"go/types"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"forage/internal/net/unixsock"
	"forage/internal/site/sitedir"
	"forage/internal/tests/e2e/peers"
	"forage/testnet"
)

func openAPI(t *testing.T) *openapi3.T {
	document, err := openapi3.NewLoader().LoadFromData([]byte(read(t, openAPIFile)))
	if err == nil {
		err = document.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return document
}

func operations(document *openapi3.T) map[string]*openapi3.Operation {
	all := map[string]*openapi3.Operation{}
	for path, item := range document.Paths.Map() {
		for method, operation := range item.Operations() {
			all[method+" "+path] = operation
		}
	}
	return all
}

// served reads the table of routes from the code. For each route it gives the type of the JSON answer, which is nil
// if the route writes another kind, and the names of the query parameters.
func served(t *testing.T) (answers map[string]types.Type, parameters map[string][]string) {
	server := code(t)["httpapi"]
	text := func(e ast.Expr) string {
		if value := server.TypesInfo.Types[e].Value; value != nil && value.Kind() == constant.String {
			return constant.StringVal(value)
		}
		return ""
	}
	answers, parameters = map[string]types.Type{}, map[string][]string{}
	for _, file := range server.Syntax {
		for node := range ast.Preorder(file) {
			row, isLiteral := node.(*ast.CompositeLit)
			if !isLiteral || len(row.Elts) != 4 || !strings.Contains(text(row.Elts[0]), " /v1/") {
				continue
			}
			pattern := text(row.Elts[0])
			answers[pattern] = answerOf(server.TypesInfo, row.Elts[2])
			for node := range ast.Preorder(row.Elts[3]) {
				if parameter, is := node.(*ast.KeyValueExpr); is {
					parameters[pattern] = append(parameters[pattern], text(parameter.Key))
				}
			}
		}
	}
	return answers, parameters
}

func answerOf(info *types.Info, handler ast.Expr) types.Type {
	for node := range ast.Preorder(handler) {
		if name, ok := node.(*ast.Ident); ok && name.Name == "reply" {
			return info.Instances[name].TypeArgs.At(0)
		}
	}
	return nil
}

func TestOpenAPIHasTheServersRoutesParametersAndAnswers(t *testing.T) {
	described, s := operations(openAPI(t)), newSchemas(t)
	routes, parameters := served(t)
	if got, want := slices.Sorted(maps.Keys(described)), slices.Sorted(maps.Keys(routes)); !slices.Equal(got, want) {
		t.Fatalf("%s has\n%q\nand the server\n%q", openAPIFile, got, want)
	}
	for route, operation := range described {
		var named []string
		for _, parameter := range operation.Parameters {
			if parameter.Value.In == "query" {
				named = append(named, parameter.Value.Name)
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(parameters[route]))) {
			t.Errorf("for %s, %s has the parameters %q, and the server %q", route, openAPIFile, named, parameters[route])
		}
		if routes[route] == nil {
			continue
		}
		want, got := s.of(routes[route]), operation.Responses.Status(http.StatusOK).Value.Content.Get("application/json").Schema
		if want.Items != nil && got.Value.Items != nil {
			want, got = want.Items, got.Value.Items
		}
		if want.Ref != got.Ref || (want.Ref == "" && !got.Value.Type.Is(want.Type)) {
			t.Errorf("%s answers with %s, and not with %q", route, routes[route], got.Ref)
		}
	}
}

func TestARealPeerAnswersAsOpenAPISays(t *testing.T) {
	t.Parallel()
	document := openAPI(t)
	for _, described := range document.Components.Schemas {
		described.Value.AdditionalProperties.Has = new(false) // a client must allow for more, but this version has no more
	}
	described := operations(document)
	site := peers.Up(t, testnet.Plan{Name: "home", Cores: 1}, testnet.Plan{Name: "lender", Cores: 1}).Sites[0]
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return unixsock.Dial(ctx, sitedir.Dir(site.Dir).Socket())
	}}}
	defer client.CloseIdleConnections()
	fits := func(what string, content openapi3.Content, kind string, body []byte) {
		var value any
		if media := content.Get(kind); media == nil {
			t.Errorf("%s: %s is not described", what, kind)
		} else if json.Unmarshal(body, &value) == nil && kind == "application/json" {
			if err := media.Schema.Value.VisitJSON(value); err != nil {
				t.Errorf("%s: %.500v", what, err)
			}
		}
	}
	const submission = `{"command": ["sh", "-c", "echo hello; exit 3"], "array": [{"first": 1, "last": 2, "step": 1}],
		"sites": ["lender"]}`
	const workflow = `{"name": "both", "steps": [{"id": "aaaaaaaaaa", "command": ["true"]},
		{"command": ["true"], "after": ["aaaaaaaaaa"]}]}`
	for _, call := range []struct {
		route, query, body string
		status             int
	}{
		{route: "GET /v1/jobs/{id}", status: 404},
		{route: "POST /v1/jobs", body: `{"cores": 1}`, status: 400},
		{route: "POST /v1/previews", body: submission},
		{route: "POST /v1/jobs", body: submission},
		{route: "GET /v1/jobs/{id}/why"},
		{route: "GET /v1/jobs/{id}/wait"},
		{route: "GET /v1/jobs/{id}"},
		{route: "GET /v1/jobs/{id}/details"},
		{route: "GET /v1/jobs/{id}/progress"},
		{route: "GET /v1/jobs/{id}/bundle"},
		{route: "POST /v1/jobs/{id}/fetched", body: "[1, 2]"},
		{route: "GET /v1/jobs/{id}/log", query: "task=1"},
		{route: "POST /v1/jobs/{id}/retry"},
		{route: "GET /v1/jobs/{id}/log", query: "task=1&stream=stderr", status: 400},
		{route: "POST /v1/jobs/{id}/cancel"},
		{route: "POST /v1/jobs/{id}/release"},
		{route: "POST /v1/previews", body: workflow},
		{route: "POST /v1/jobs", body: workflow},
		{route: "GET /v1/jobs/{id}/details"},
		{route: "GET /v1/jobs", query: "search=both"},
		{route: "GET /v1/peer"},
		{route: "GET /v1/sites"},
		{route: "GET /v1/usage"},
		{route: "GET /v1/history"},
		{route: "GET /v1/data"},
		{route: "GET /v1/status"},
		{route: "GET /v1/health"},
		{route: "GET /v1/metrics"},
		{route: "POST /v1/signin"},
		{route: "POST /v1/checks"},
		{route: "POST /v1/reload"},
		{route: "POST /v1/drain"},
		{route: "POST /v1/resume"},
		{route: "GET /v1/guests"},
		{route: "POST /v1/guests/kill", query: "id=0", status: 404},
		{route: "POST /v1/bans", query: "who=lender"},
		{route: "GET /v1/bans"},
		{route: "POST /v1/bans/lift", query: "who=lender"},
		{route: "GET /v1/budgets"},
		{route: "GET /v1/machines"},
		{route: "GET /v1/members"},
		{route: "POST /v1/members/unapprove", query: "site=lender"},
		{route: "POST /v1/members/approve", query: "site=lender"},
		{route: "GET /v1/charter"},
		{route: "POST /v1/charter", body: `{"hand_over_to": "lender"}`, status: 422},
		{route: "POST /v1/revoke", query: "site=lender"},
		{route: "POST /v1/leave"},
		{route: "GET /v1/health", status: 503},
	} {
		operation := described[call.route]
		method, path, _ := strings.Cut(strings.Replace(call.route, "{id}", "last", 1), " ")
		if call.body != "" {
			fits(call.route, operation.RequestBody.Value.Content, "application/json", []byte(call.body))
		}
		request, _ := http.NewRequestWithContext(t.Context(), method, "http://forage"+path+"?"+call.query, strings.NewReader(call.body))
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != max(call.status, http.StatusOK) {
			t.Fatalf("%s: %s: %s", call.route, response.Status, bytes.TrimSpace(body))
		}
		answer := operation.Responses.Status(response.StatusCode)
		if answer == nil {
			answer = operation.Responses.Default()
		}
		fits(call.route, answer.Value.Content, response.Header.Get("Content-Type"), body)
	}
}
