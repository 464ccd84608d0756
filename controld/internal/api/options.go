package api

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// This file reads Kubernetes' options. docs/api.md says what becomes of each.

// spelling is the form of an option's value.
type spelling struct {
	fits     func(string) bool
	expected string
}

func oneOf(words ...string) spelling {
	return spelling{func(s string) bool { return slices.Contains(words, s) }, strings.Join(words, " or ")}
}

var (
	boolean = spelling{func(s string) bool { _, err := strconv.ParseBool(s); return err == nil }, "true or false"}
	number  = spelling{func(s string) bool { _, err := strconv.ParseInt(s, 10, 64); return err == nil }, "a whole number"}
	seconds = spelling{func(s string) bool { n, err := strconv.ParseInt(s, 10, 64); return err == nil && n >= 0 }, "a number of seconds"}
	given   = spelling{func(s string) bool { _, err := strconv.ParseUint(s, 10, 64); return err == nil }, "one that this API gave out"}
	free    = spelling{func(string) bool { return true }, ""}

	propagation = oneOf(string(metav1.DeletePropagationForeground), string(metav1.DeletePropagationBackground), string(metav1.DeletePropagationOrphan))
)

var spellings = map[string]spelling{
	"labelSelector": free, "fieldSelector": free, "uid": free, "ifEffect": free,
	"watch": boolean, "follow": boolean, "app": boolean, "attempt": number, "allowWatchBookmarks": boolean, "sendInitialEvents": boolean, "force": boolean, "orphanDependents": boolean,
	"limit": number, "gracePeriodSeconds": number, "timeoutSeconds": seconds, "resourceVersion": given,
	"resourceVersionMatch": oneOf(string(metav1.ResourceVersionMatchExact), string(metav1.ResourceVersionMatchNotOlderThan)),
	"includeObject":        oneOf(string(metav1.IncludeNone), string(metav1.IncludeMetadata), string(metav1.IncludeObject)),
	"fieldValidation":      oneOf(metav1.FieldValidationStrict, metav1.FieldValidationWarn, metav1.FieldValidationIgnore),
	"dryRun":               oneOf(metav1.DryRunAll),
	"propagationPolicy":    propagation,
	"continue":             {func(string) bool { return false }, "left out, since every list comes whole"},
	"shardSelector":        {func(string) bool { return false }, "left out; use labelSelector"},
}

// checkQuery refuses an option that would otherwise be misread or passed over.
func checkQuery(r *http.Request) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil { // URL.Query drops such a pair in silence.
		return refuse.BadRequest("the query cannot be read: %.200v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		values := query[name]
		switch form, known := spellings[name]; {
		case !known:
		case len(slices.Compact(values)) > 1:
			return refuse.BadRequest("%s is given twice, with different values; give one", name)
		case values[0] != "" && !form.fits(values[0]):
			return refuse.BadRequest("%s must be %s, not %.40q", name, form.expected, values[0])
		}
	}
	if query.Has("dryRun") && r.Method != http.MethodGet && !triesDryRuns(r.URL.Path) {
		return refuse.BadRequest("this operation has no dry run, and nothing was done; leave out dryRun")
	}
	if query.Has("ifEffect") && (query.Get("ifEffect") == "" || !triesDryRuns(r.URL.Path) || actsAtOnce(r)) {
		return refuse.BadRequest("ifEffect needs the effectID of this operation's dry run, and nothing was done")
	}
	return nil
}

// actsAtOnce reports whether a request does its work before any write, so that no check of the write could stop it.
func actsAtOnce(r *http.Request) bool {
	return r.Method == http.MethodPost && (strings.HasSuffix(r.URL.Path, "/exec") || strings.HasSuffix(r.URL.Path, "/test"))
}

func triesDryRuns(path string) bool {
	return strings.HasPrefix(path, apis+"/") || slices.Contains([]string{ops + "/apply", ops + "/plan", ops + "/cluster/freeze", ops + "/cluster/resume"}, path)
}

// flag reads an option that checkQuery has passed.
func (r *request) flag(name string) bool {
	set, _ := strconv.ParseBool(r.URL.Query().Get(name))
	return set
}

// watchSeconds is zero if the client set no limit.
func (r *request) watchSeconds() int64 {
	n, _ := strconv.ParseInt(r.URL.Query().Get("timeoutSeconds"), 10, 64)
	return min(n, math.MaxInt32)
}

// checkVersion refuses a get or a list that asks for a state other than the one in hand.
func checkVersion(query url.Values, current uint64) error {
	wanted, _ := strconv.ParseUint(query.Get("resourceVersion"), 10, 64)
	match := metav1.ResourceVersionMatch(query.Get("resourceVersionMatch"))
	switch {
	case query.Get("sendInitialEvents") != "":
		return refuse.BadRequest("sendInitialEvents needs watch=true")
	case match != "" && query.Get("resourceVersion") == "", match == metav1.ResourceVersionMatchExact && wanted == 0:
		return refuse.BadRequest("resourceVersionMatch needs a resourceVersion")
	case wanted > current: // On this cause, client-go lists afresh.
		err := refuse.With(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "Too large resource version: %d, current: %d; the cluster may have been restored, so list without one", wanted, current)
		err.ErrStatus.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: "Too large resource version"}}}
		return err
	case wanted < current && match == metav1.ResourceVersionMatchExact:
		return apierrors.NewResourceExpired("only the present state is kept; list without resourceVersionMatch")
	}
	return nil
}

// deletion is what the query and the body of a delete ask for, between them.
type deletion struct {
	dryRun, orphan bool
	preconditions  []metav1.Preconditions
}

func readDeletion(query url.Values, body metav1.DeleteOptions) (deletion, error) {
	policy := string(*cmp.Or(body.PropagationPolicy, new(metav1.DeletionPropagation(""))))
	if policy != "" && !propagation.fits(policy) {
		return deletion{}, refuse.BadRequest("propagationPolicy must be %s, not %.40q", propagation.expected, policy)
	}
	if slices.ContainsFunc(body.DryRun, func(s string) bool { return s != metav1.DryRunAll }) {
		return deletion{}, refuse.BadRequest("dryRun must be All")
	}
	orphanByQuery, _ := strconv.ParseBool(query.Get("orphanDependents"))
	orphanByBody := *cmp.Or(body.OrphanDependents, new(false)) //nolint:staticcheck // Clients still send it.
	return deletion{
		dryRun: len(body.DryRun) > 0,
		orphan: orphanByQuery || orphanByBody || slices.Contains([]string{policy, query.Get("propagationPolicy")}, string(metav1.DeletePropagationOrphan)),
		preconditions: []metav1.Preconditions{
			*cmp.Or(body.Preconditions, new(metav1.Preconditions)),
			{UID: new(types.UID(query.Get("uid"))), ResourceVersion: new(query.Get("resourceVersion"))},
		},
	}, nil
}

// allows refuses a delete that would not be the one that was asked for.
func (d deletion) allows(o v1.Object) error {
	if d.orphan && admit.KindOf(v1.RefOf(o).Kind).Cascades {
		return refuse.BadRequest("a delete always takes the machines with it, so nothing was deleted; to keep their instances, use `skein release`")
	}
	for _, p := range d.preconditions {
		if err := stillIs(o, *cmp.Or(p.ResourceVersion, new("")), *cmp.Or(p.UID, new(types.UID("")))); err != nil {
			return err
		}
	}
	return nil
}
