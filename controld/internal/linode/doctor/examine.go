package doctor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/cluster"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/version"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// These keep the whole answer within five seconds. A request that found no
// quorum has already spent two.
const (
	patience      = 3 * time.Second
	patienceAlone = 1500 * time.Millisecond
	// roundTrip is the time that another server gets beyond its own patience.
	roundTrip = 700 * time.Millisecond
)

// Linode carries out a call with this server's token.
type Linode func(context.Context, cloud.Call) cloud.Result

// Examiner examines the cluster, and this server for the others.
type Examiner struct {
	config   *config.Config
	node     *cluster.Node
	packages func() []boot.Package
	linode   Linode
	ask      cluster.Question[question, answer]
}

type question struct {
	Patience time.Duration `json:"patience"`
	// survey is not sent, so only the examining server looks up what the fleets name.
	survey *cloud.Question
}

// answer has the times at which the question arrived and the answer left, by
// the answering server's clock.
type answer struct {
	Report  Report    `json:"report"`
	Arrived time.Time `json:"arrived"`
	Left    time.Time `json:"left"`
	survey  cloud.Seen[*cloud.Survey]
}

// NewExaminer also answers the other servers' examinations.
func NewExaminer(cfg *config.Config, node *cluster.Node, packages func() []boot.Package, linode Linode) *Examiner {
	e := &Examiner{config: cfg, node: node, packages: packages, linode: linode}
	e.ask = cluster.NewQuestion(node, "/checkup", func(ctx context.Context, q question) (answer, error) {
		a := answer{Arrived: time.Now()}
		ctx, cancel := context.WithTimeout(ctx, q.Patience)
		defer cancel()
		a.Report, a.survey = e.report(ctx, q.survey)
		a.Left = time.Now()
		return a, nil
	})
	return e
}

// Examine asks everyone at once, and returns what they said in time.
func (e *Examiner) Examine(ctx context.Context, after state.Reader, wants []Want, quorum bool) Evidence {
	limit := patience
	if !quorum {
		limit = patienceAlone
	}
	own, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var values []*v1.Linode
	for _, w := range wants {
		values = append(values, w.Value)
	}
	evidence := Evidence{Now: time.Now(), Quorum: quorum, State: after, Wants: wants}
	var asking sync.WaitGroup
	asking.Go(func() {
		result := e.linode(own, cloud.Call{Op: cloud.OpCatalog})
		evidence.Catalog = cloud.Seen[*cloud.Catalog]{Value: result.Catalog, Err: result.Err}
	})
	for member, reply := range e.ask(ctx, limit+roundTrip, question{limit, preflight.Ask(values...)}) {
		a := reply.Answer
		// The way there and the way back bound the offset from either side.
		most, least := a.Arrived.Sub(evidence.Now), time.Until(a.Left)
		evidence.Servers = append(evidence.Servers, Server{Name: member.Title, Err: reply.Err, Report: a.Report, AheadAtLeast: least, AheadAtMost: most})
		if member.Name == e.node.Self.Name {
			evidence.Survey = a.survey
		}
	}
	asking.Wait()
	slices.SortFunc(evidence.Servers, func(a, b Server) int { return strings.Compare(a.Name, b.Name) })
	return evidence
}

func (e *Examiner) report(ctx context.Context, q *cloud.Question) (Report, cloud.Seen[*cloud.Survey]) {
	cfg := e.config
	report := Report{Packages: e.packages(), PackageFolder: cfg.AgentPackages, Settings: map[string]string{
		"version": version.String(), "maxMachines": strconv.Itoa(cfg.MaxMachines), "agentEndpoints": strings.Join(cfg.AgentEndpoints, ", "),
		"timing.heartbeat": cfg.Timing.Heartbeat.String(), "timing.inventory": cfg.Timing.Inventory.String(),
		"timing.certificates": cfg.Timing.Certificates.String(), "linode.url": cfg.Linode.URL, "linode.timeout": cfg.Linode.Timeout.String(),
	}}
	if report.Settings["backups"] = ""; cfg.Backups.Target() != "" {
		report.Settings["backups"] = fmt.Sprintf("%d every %s to %s", cfg.Backups.Keep, cfg.Backups.Every, cfg.Backups.Target())
	}
	if u, err := url.Parse(cfg.Linode.URL); err == nil {
		report.Simulated = u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	}
	var resolving sync.WaitGroup
	resolving.Go(func() { report.Endpoints = e.endpoints(ctx) })
	call := cloud.Call{Op: cloud.OpSurvey, Question: q}
	if c := state.ClusterOf(e.node.Store.View()); c != nil {
		call.Account = c.Account
	}
	result := e.linode(ctx, call)
	resolving.Wait()
	if report.Token.Err, report.LinodeAhead.Err = result.Err, result.Err; result.Err == nil {
		report.Token.Value, report.LinodeAhead = result.Survey.Token, result.Survey.ClockAhead
	}
	return report, cloud.Seen[*cloud.Survey]{Value: result.Survey, Err: result.Err}
}

// endpoints resolves the hosts that new instances are told to call.
func (e *Examiner) endpoints(ctx context.Context) (all []Endpoint) {
	for _, endpoint := range e.config.AgentEndpoints {
		host, _, _ := net.SplitHostPort(endpoint) // The config has given each a port.
		all = append(all, Endpoint{Setting: "agentEndpoints", Host: host})
	}
	if all == nil {
		all = []Endpoint{{Setting: "advertise", Host: e.config.Advertise}}
	}
	for i := range all {
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", all[i].Host) // No address is the finding.
		if len(found) > 0 {
			all[i].Address = slices.MinFunc(found, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) }).Unmap()
		}
	}
	return all
}
