package dashboard

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// budget is what is left of one of Linode's rate limits.
type budget struct {
	Calls            string
	Remaining, Limit float64
}

type clusterData struct {
	v1.ClusterStatus
	Actions    []offer
	Budgets    []budget
	BudgetsErr error
}

func (d *Dashboard) cluster(r *request) (page, error) {
	data := clusterData{ClusterStatus: r.state.Cluster, Actions: offers(r.state, nil), BudgetsErr: r.state.Err}
	if leader := slices.IndexFunc(data.Servers, func(s v1.ServerStatus) bool { return s.Leader }); leader >= 0 && r.state.Err == nil {
		data.Budgets, data.BudgetsErr = d.budgets.get("", 5*time.Second, func() ([]budget, error) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), 2*time.Second)
			defer cancel()
			metrics, err := d.client.MetricsOf(ctx, data.Servers[leader].Address)
			return readBudgets(string(metrics)), err
		})
	}
	return page{Title: "Cluster", Section: "cluster", Refresh: fromMirror, template: "cluster", Data: data}, nil
}

func readBudgets(metrics string) []budget {
	read := func(name string) map[string]float64 {
		values := map[string]float64{}
		for line := range strings.Lines(metrics) {
			var calls string
			var value float64
			if _, err := fmt.Sscanf(line, name+"{calls=%q} %g", &calls, &value); err == nil {
				values[calls] = value
			}
		}
		return values
	}
	limits, remaining := read("skein_linode_rate_limit"), read("skein_linode_rate_remaining")
	return each.Map(slices.Sorted(maps.Keys(limits)), func(calls string) budget { return budget{calls, remaining[calls], limits[calls]} })
}

// strays does not refresh, since each look spends calls to Linode.
func (d *Dashboard) strays(r *request) (page, error) {
	strays, err := d.client.Strays(r.Context())
	return page{Title: "Strays", Section: "cluster", template: "strays", Data: strays}, err
}
