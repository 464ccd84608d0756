package main

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

type document struct {
	OpenAPI    string              `json:"openapi"`
	Info       map[string]string   `json:"info"`
	Paths      map[string]pathItem `json:"paths"`
	Components components          `json:"components"`
}

type components struct {
	Schemas map[string]*schema `json:"schemas"`
}

type pathItem struct {
	Parameters []parameter `json:"parameters,omitempty"`
	Get        *operation  `json:"get,omitempty"`
	Post       *operation  `json:"post,omitempty"`
	Put        *operation  `json:"put,omitempty"`
	Patch      *operation  `json:"patch,omitempty"`
	Delete     *operation  `json:"delete,omitempty"`
}

type operation struct {
	ID          string          `json:"operationId"`
	Parameters  []parameter     `json:"parameters,omitempty"`
	RequestBody *body           `json:"requestBody,omitempty"`
	Responses   map[string]body `json:"responses"`
	Action      string          `json:"x-kubernetes-action"`
	Kind        kind            `json:"x-kubernetes-group-version-kind"`
}

type parameter struct {
	Name        string  `json:"name"`
	In          string  `json:"in"`
	Description string  `json:"description"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema"`
}

type body struct {
	Description string           `json:"description"`
	Content     map[string]media `json:"content,omitempty"`
}

type media struct {
	Schema *schema `json:"schema"`
}

func query(name, typ, description string) parameter {
	return parameter{Name: name, In: "query", Description: description, Schema: &schema{Type: typ}}
}

var (
	nameParameter = []parameter{{Name: "name", In: "path", Description: "The object's name.", Required: true, Schema: &schema{Type: "string"}}}
	dryRun        = query("dryRun", "string", "With All, checks the request and changes nothing.")
	// kubectl leaves validation to a server whose PATCH takes fieldValidation.
	writeParameters  = []parameter{dryRun, query("fieldValidation", "string", "Unknown and repeated fields are refused, whatever this says.")}
	deleteParameters = []parameter{dryRun, query("force", "boolean", "Skips drains, hooks and protection.")}
	listParameters   = []parameter{
		query("labelSelector", "string", "Selects by label."),
		query("fieldSelector", "string", "Selects by field."),
		query("resourceVersion", "string", "Where a watch starts. With 0, a server answers from what it has."),
		query("watch", "boolean", "Streams changes."),
	}
	// Strategic merge is absent, so kubectl sends a merge patch.
	patchBody = &body{Description: "The change.", Content: map[string]media{
		"application/merge-patch+json": {&schema{Type: "object"}},
		"application/json-patch+json":  {&schema{Type: "array", Items: &schema{Type: "object"}}},
	}}
)

func jsonBody(description string, s *schema) body {
	return body{Description: description, Content: map[string]media{"application/json": {s}}}
}

// operations builds the operations on one schema.
type operations struct {
	name   string
	kind   kind
	schema *schema
}

func (o operations) on(action string, parameters []parameter) *operation {
	op := &operation{
		ID: action + o.name, Action: action, Kind: o.kind, Parameters: parameters,
		Responses: map[string]body{"200": jsonBody("OK", o.schema)},
	}
	switch action {
	case "post":
		op.Responses = map[string]body{"201": jsonBody("Created", o.schema)}
		fallthrough
	case "put":
		op.RequestBody = new(jsonBody("The object.", o.schema))
	case "patch":
		op.RequestBody = patchBody
	case "delete":
		op.Responses = map[string]body{"200": {Description: "OK"}}
	}
	return op
}

func openAPI(src *source) document {
	b := newBuilder(src, "#/components/schemas/", false)
	doc := document{
		OpenAPI:    "3.0.0",
		Info:       map[string]string{"title": "Skein", "version": v1.Version},
		Paths:      map[string]pathItem{},
		Components: components{b.defs},
	}
	for _, r := range v1.Resources() {
		one := operations{r.Kind, kind{v1.Group, v1.Version, r.Kind}, b.resource(r)}
		b.defs[definitionPrefix+r.Kind].Kinds = []kind{one.kind}
		collection := pathItem{Get: operations{r.Kind, one.kind, b.list(r.Kind, one.schema)}.on("list", listParameters)}
		item := pathItem{Parameters: nameParameter, Get: one.on("get", nil)}
		if slices.Contains(r.Writes, "create") {
			collection.Post = one.on("post", writeParameters)
		}
		if len(r.Writes) > 0 { // kubectl looks at the PATCH even when it creates.
			item.Put = one.on("put", writeParameters)
			item.Patch = one.on("patch", writeParameters)
			item.Delete = one.on("delete", deleteParameters)
		}
		path := "/apis/" + v1.APIVersion + "/" + r.Plural
		doc.Paths[path] = collection
		doc.Paths[path+"/{name}"] = item
		if r.Owner {
			scale := operations{r.Kind + "Scale", kind{"autoscaling", "v1", "Scale"}, b.of(reflect.TypeFor[v1.Scale]())}
			doc.Paths[path+"/{name}/scale"] = pathItem{
				Parameters: nameParameter,
				Get:        scale.on("get", nil),
				Put:        scale.on("put", writeParameters),
				Patch:      scale.on("patch", writeParameters),
			}
		}
	}
	return doc
}

func (b *builder) list(of string, item *schema) *schema {
	name := definitionPrefix + of + "List"
	b.defs[name] = &schema{
		Type:     "object",
		Required: []string{"items"},
		Kinds:    []kind{{v1.Group, v1.Version, of + "List"}},
		Properties: map[string]*schema{
			"apiVersion": {Type: "string"},
			"kind":       {Type: "string"},
			"metadata":   b.of(reflect.TypeFor[metav1.ListMeta]()),
			"items":      {Type: "array", Items: item},
		},
	}
	return &schema{Ref: b.refPrefix + name}
}
