package api

import (
	"encoding/json"
	"net/http"
	"runtime"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sversion "k8s.io/apimachinery/pkg/version"

	"github.com/skein-fleet/skein/internal/schema"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func metaType(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func serverVersion(r *request) error {
	major, rest, _ := strings.Cut(version.String(), ".")
	minor, _, _ := strings.Cut(rest, ".")
	return reply(r, http.StatusOK, k8sversion.Info{
		Major: major, Minor: minor, GitVersion: "v" + version.String(), GoVersion: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
	})
}

// coreGroup is empty, so that kubectl takes "secrets" and "events" to mean ours.
func coreGroup(r *request) error {
	return reply(r, http.StatusOK, metav1.APIVersions{TypeMeta: metaType("APIVersions"), Versions: []string{}})
}

func ourGroup() metav1.APIGroup {
	only := metav1.GroupVersionForDiscovery{GroupVersion: v1.APIVersion, Version: v1.Version}
	return metav1.APIGroup{TypeMeta: metaType("APIGroup"), Name: v1.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only}
}

func group(r *request) error { return reply(r, http.StatusOK, ourGroup()) }

func groups(r *request) error {
	return reply(r, http.StatusOK, metav1.APIGroupList{TypeMeta: metaType("APIGroupList"), Groups: []metav1.APIGroup{ourGroup()}})
}

func resources(r *request) error {
	list := metav1.APIResourceList{TypeMeta: metaType("APIResourceList"), GroupVersion: v1.APIVersion}
	for _, resource := range v1.Resources() {
		entry := metav1.APIResource{
			Name: resource.Plural, SingularName: strings.ToLower(resource.Kind), Kind: resource.Kind, ShortNames: resource.ShortNames,
			Verbs: append([]string{"get", "list", "watch"}, resource.Writes...),
		}
		if resource.Owner || resource.Kind == v1.KindMachine {
			entry.Categories = []string{"all"}
		}
		list.APIResources = append(list.APIResources, entry)
		if resource.Owner {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: resource.Plural + "/scale", Group: "autoscaling", Version: "v1", Kind: "Scale", Verbs: []string{"get", "update", "patch"},
			})
		}
	}
	return reply(r, http.StatusOK, list)
}

func openAPIIndex(r *request) error {
	return reply(r, http.StatusOK, map[string]map[string]map[string]string{"paths": {apis[1:]: {"serverRelativeURL": "/openapi/v3" + apis}}})
}

func openAPI(r *request) error { return reply(r, http.StatusOK, json.RawMessage(schema.OpenAPI())) }
