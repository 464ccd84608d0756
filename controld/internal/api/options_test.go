package api

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An option that a later Kubernetes adds fails here until it is given a rule.
func TestEveryKubernetesOptionHasARule(t *testing.T) {
	// docs/api.md says why these are ignored. The empty name is TypeMeta.
	ignored := []string{"", "fieldManager", "ignoreStoreReadErrorWithClusterBreakingPotential"}
	inBodyOnly := []string{"preconditions"}
	for _, options := range []any{
		metav1.ListOptions{}, metav1.GetOptions{}, metav1.CreateOptions{}, metav1.UpdateOptions{}, metav1.PatchOptions{}, metav1.DeleteOptions{}, metav1.TableOptions{},
	} {
		for field := range reflect.TypeOf(options).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if _, known := spellings[name]; !known && name != "-" && !slices.Contains(ignored, name) && !slices.Contains(inBodyOnly, name) {
				t.Errorf("%T has %s, which has no rule", options, name)
			}
		}
	}
}

func TestAQueryThatCouldBeMisreadIsRefused(t *testing.T) {
	for query, want := range map[string]string{
		"dryRun=All&dryRun=All&timeout=30s&fieldManager=kubectl":  "",
		"orphanDependents=false&orphanDependents=true":            "given twice",
		"orphanDependents=yes":                                    "true or false",
		"timeoutSeconds=-1":                                       "a number of seconds",
		"labelSelector=%zz":                                       "cannot be read",
		"propagationPolicy=Background&gracePeriodSeconds=forever": "a whole number",
	} {
		err := checkQuery(httptest.NewRequest(http.MethodDelete, apis+"/machines/m?"+query, nil))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}

func TestOrphanAnywhereOutweighsTheRest(t *testing.T) {
	asked, err := readDeletion(url.Values{"orphanDependents": {"true"}}, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	if err != nil || !asked.orphan {
		t.Errorf("got %+v, %v", asked, err)
	}
}
