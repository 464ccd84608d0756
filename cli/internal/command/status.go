package command

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/view"
	"github.com/skein-fleet/skein/internal/kinds"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// listAll lists several kinds at once. The label selector applies to machines only.
func (a *app) listAll(ctx context.Context, k kindSet, machines client.Selector, stale bool) ([]v1.Object, error) {
	lists := make([][]v1.Object, len(k))
	requests, ctx := errgroup.WithContext(ctx)
	for i, kind := range k {
		requests.Go(func() error {
			objects, selector := a.objects(kind), client.Selector{}
			if stale {
				objects = objects.Stale()
			}
			if kind == v1.KindMachine {
				selector = machines
			}
			list, err := objects.List(ctx, selector)
			if apierrors.IsNotFound(err) { // The servers are older than the kind.
				return nil
			}
			lists[i] = list.Items
			return err
		})
	}
	err := requests.Wait()
	return slices.Concat(lists...), err
}

func (a *app) status() *cobra.Command {
	return a.reading(newCommand("status", `Show the fleet on one screen, trouble first

It shows quorum, rollouts, drift and the monthly cost. Without quorum it shows
what one server last knew, and says so.`, `
  skein status
  skein status -o json`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		fleet, err := a.readFleet(ctx)
		if err != nil {
			return err
		}
		return a.show(fleet, func() { view.Status(a.out, fleet, time.Now(), a.wide()) })
	})))
}

func (a *app) readFleet(ctx context.Context) (view.Fleet, error) {
	cluster, err := a.client.Cluster(ctx)
	if err != nil {
		return view.Fleet{}, err
	}
	var (
		pricing sync.WaitGroup
		costs   []v1.Cost
		priced  bool
	)
	if cluster.Quorum {
		pricing.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
			defer cancel()
			list, err := a.client.Costs(ctx)
			costs, priced = list, err == nil
		})
	}
	waiting := kinds.Where(func(k kinds.Kind) bool { return view.KindOf(k.Kind).Waits })
	objects, err := a.listAll(ctx, waiting, client.Selector{}, !cluster.Quorum)
	if cluster.Quorum && apierrors.IsServiceUnavailable(err) {
		cluster.Quorum = false
		objects, err = a.listAll(ctx, waiting, client.Selector{}, true)
	}
	if cluster.Quorum {
		a.refreshAutoscale(ctx, objects...)
	}
	pricing.Wait()
	return view.Summarize(cluster, objects, costs, priced), err
}

func (a *app) inventory() *cobra.Command {
	var (
		format   = choice{value: "ansible", allowed: []string{"ansible", "prometheus"}}
		port     = count{value: 9100}
		selector client.Selector
		private  bool
	)
	cmd := newCommand("inventory --format ansible|prometheus", `Print the machines for Ansible or Prometheus

The output is JSON, or YAML with -o yaml. For Ansible it is an inventory file
with a group for each pool, deployment, set, region, type, phase and label,
such as deployment_web, ready_true and label_role_web. For Prometheus it is a
target file for file_sd_configs. Machines without an address are left out.`, `
  skein inventory --format ansible > hosts.json
  skein inventory --format prometheus --port 9100 --private > targets.json`, between(0, 0), a.online(func(ctx context.Context, _ []string) error {
		if port.value < 1 || port.value > 65535 {
			return fmt.Errorf("--port must be between 1 and 65535, not %d", port.value)
		}
		list, err := client.For[*v1.Machine](a.client).List(ctx, selector)
		if err != nil {
			return err
		}
		hosts := view.Hosts(list.Items, private)
		if private {
			if without := len(view.Hosts(list.Items, false)) - len(hosts); without > 0 {
				a.warn(fmt.Sprintf("%d of the machines have no private or VPC address, and are left out; set privateIP or vpc in their template", without))
			}
		}
		if format.value == "prometheus" {
			return a.encode(view.Prometheus(hosts, int(port.value)))
		}
		return a.encode(view.Ansible(hosts))
	}))
	format.addTo(cmd, "format", "who will read the output")
	cmd.Flags().Var(&port, "port", "the port that Prometheus scrapes")
	cmd.Flags().BoolVar(&private, "private", false, "use private addresses, or VPC addresses where there is none")
	cmd.Flags().StringVarP(&selector.Labels, "selector", "l", "", "select machines by `labels`, such as role=web")
	return a.reading(cmd)
}
