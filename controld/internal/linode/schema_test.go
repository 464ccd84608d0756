package linode_test

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

func TestRequestsAndAnswersMatchLinodesSchema(t *testing.T) {
	dir := os.Getenv("SKEIN_REFERENCE_DIR")
	if dir == "" {
		t.Skip("SKEIN_REFERENCE_DIR does not name a folder with Linode's OpenAPI files")
	}
	doc, err := openapi3.NewLoader().LoadFromFile(filepath.Join(dir, "linode-openapi.json"))
	if err != nil {
		t.Fatal(err)
	}
	more, err := openapi3.NewLoader().LoadFromFile(filepath.Join(dir, "linode-openapi-more.json"))
	if err != nil {
		t.Fatal(err)
	}
	for path, item := range more.Paths.Map() {
		doc.Paths.Set(path, item)
	}
	doc.Servers = openapi3.Servers{{URL: "/v4"}}
	makeExceptions(doc)
	router, err := legacy.NewRouter(doc, openapi3.DisableExamplesValidation(), openapi3.DisableSchemaDefaultsValidation())
	if err != nil {
		t.Fatal(err)
	}

	checked := map[linodesim.Op]bool{}
	for name, exercise := range exercises {
		t.Run(name, func(t *testing.T) {
			f := newWrappedFixture(t, linodesim.Options{}, func(sim http.Handler) http.Handler { return validating(t, router, sim) })
			exercise(f)
			for _, call := range f.sim.Ledger().Calls {
				checked[call.Op] = true
			}
		})
	}
	t.Run("the live test", func(t *testing.T) {
		_, err := rehearse(t, linodesim.Options{}, func(sim *linodesim.Sim, run *trial) { run.web.Transport = direct{validating(t, router, sim)} })
		if checked[linodesim.OpFurnish] = true; err != nil {
			t.Error(err)
		}
	})
	for _, op := range linodesim.Ops() {
		if !checked[op] {
			t.Errorf("no exercise covers %s", op)
		}
	}
}

// makeExceptions lists where the document cannot be taken at its word.
func makeExceptions(doc *openapi3.T) {
	// The three kinds of Linode interface require no property, so each interface
	// matches all of them, and none could pass "exactly one".
	create := doc.Paths.Value("/linode/instances").Post.RequestBody.Value.Content["application/json"].Schema.Value
	generations := create.AllOf[1].Value.Properties["interfaces"].Value.Items.Value
	for _, choice := range []*openapi3.Schema{generations.OneOf[0].Value, generations} {
		choice.AnyOf, choice.OneOf = choice.OneOf, nil
	}
	// Likewise a UDP node, which has no mode, matches the other kind of node too.
	node := doc.Paths.Value("/nodebalancers/{nodeBalancerId}/configs/{configId}/nodes").Post.RequestBody.Value.Content["application/json"].Schema.Value
	for _, choice := range append(openapi3.SchemaRefs{node.NewRef()}, node.AllOf...) {
		choice.Value.AnyOf, choice.Value.OneOf = choice.Value.OneOf, nil
	}
	// A plan may have no monthly price, which came after this version of the document.
	plans := doc.Paths.Value("/linode/types").Get.Responses.Status(200).Value.Content["application/json"].Schema.Value
	allowNull(plans, "monthly")
	// X-Filter is given as an object, which in a header would mean comma-separated
	// pairs. Linode takes JSON, and the simulator checks that.
	filter := doc.Paths.Value("/linode/instances").Get.Parameters.GetByInAndName("header", "X-Filter")
	filter.Schema = openapi3.NewStringSchema().NewRef()
}

func allowNull(schema *openapi3.Schema, name string) {
	for key, property := range schema.Properties {
		property.Value.Nullable = property.Value.Nullable || key == name
		allowNull(property.Value, name)
	}
	for _, part := range append(openapi3.SchemaRefs{schema.Items}, schema.AllOf...) {
		if part != nil {
			allowNull(part.Value, name)
		}
	}
}

// undocumented matches the calls that neither file has. linodego's types are their source.
var undocumented = regexp.MustCompile(`^GET /v4/(profile/tokens|account/users/\w+|nodebalancers/\d+/vpcs)$|^GET /v4beta/nodebalancers/\d+$|^(POST|DELETE) /v4/(vpcs|networking/firewalls)`)

func validating(t *testing.T, router routers.Router, sim http.Handler) http.Handler {
	options := &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if undocumented.MatchString(r.Method + " " + r.URL.Path) {
			sim.ServeHTTP(w, r)
			return
		}
		route, params, err := router.FindRoute(r)
		if err != nil {
			t.Errorf("%s %s: %v", r.Method, r.URL, err)
			return
		}
		request := &openapi3filter.RequestValidationInput{Request: r, PathParams: params, Route: route, Options: options}
		if err := openapi3filter.ValidateRequest(r.Context(), request); err != nil {
			t.Errorf("request %s %s: %.600v", r.Method, r.URL, err)
		}
		answer := httptest.NewRecorder()
		sim.ServeHTTP(answer, r)
		if err := openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: request, Status: answer.Code, Header: answer.Header(),
			Body: io.NopCloser(bytes.NewReader(answer.Body.Bytes())),
		}); err != nil {
			t.Errorf("answer to %s %s: %.600v", r.Method, r.URL, err)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}
