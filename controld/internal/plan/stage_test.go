package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skein-fleet/skein/controld/internal/agents/orders"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/lifecycle"
	"github.com/skein-fleet/skein/controld/internal/model/names"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/plan/cluster/inventory"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet"
	"github.com/skein-fleet/skein/controld/internal/plan/fleet/autoscale"
	"github.com/skein-fleet/skein/controld/internal/plan/machine"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/balancer"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/placement"
	"github.com/skein-fleet/skein/controld/internal/plan/resource/slot"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/kinds"
	"github.com/skein-fleet/skein/internal/level"
	"github.com/skein-fleet/skein/pkg/api/host"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var shorthand = map[string]string{
	// Machines.
	"ill":       "ReadySince=none Ready=False/CheckFailing@-5s Report.Ready=false NotReadySince=-5s",
	"silent":    "ReadySince=none Ready=False/Silent@-1m AgentConnected=False/Silent@-1m HeardAt=-90s",
	"lost":      "silent HeardAt=-10m",
	"unheard":   "Report=none HeardAt=none",
	"starting":  "StartedAt=none ReadySince=none ReadyRevision=none FoundAt=-1m Ready=False/CheckFailing Report.Ready=false Phase=Joining",
	"booting":   "starting unheard Agent=none AgentConnected=False/NotEnrolled Ready=False/NotEnrolled",
	"planned":   "booting Instance.ID=0 FoundAt=none State=none PublicIPv4=none Seen.Instance=none InstanceAt=none Phase=Pending InstanceRunning=False/NotCreated Ready=False/NoInstance",
	"failed":    "starting Failure.Reason=FailedStart Failure.At=-1m",
	"turn":      "Update.Since=-20s",
	"applied":   "turn Update.Applied",
	"untried":   "ReadyRevision=earlier",
	"draining":  "Drain.ID=d Drain.OrderedAt=-10s ReadySince=none ReadyRevision=none Ready=False/OutOfService Drained=False/Draining Phase=Draining",
	"drained":   "draining Drain.AcknowledgedAt=-1s Drained=True/Acknowledged",
	"standby":   "Standby drained Phase=Standby",
	"leaving":   "Removal.Reason=Rollout draining Ready=False/Deleting",
	"deleting":  "leaving Drain.AcknowledgedAt=-1s Removal.CommittedAt=-1s Phase=Deleting",
	"stand-in":  "Annotations.skein_dev/borrowed=true",
	"rebooting": "drained Turn.Chore=Reboot Turn.Since=-20s Turn.AskedAt=-10s Turn.Boot=first RebootAt=-10s",
	// Fleets.
	"config":   "Config.Bundle=site",
	"checks":   "Readiness.Name=new",
	"balanced": "NodeBalancers.ID=1 NodeBalancers.ConfigID=2 NodeBalancers.Port=80 NodeBalancers.DrainDelay=20s",
	"no-surge": "MaxSurge=0 MaxUnavailable=1",
	"volume":   "Slots.Volumes.Name=data Slots.Volumes.SizeGB=10 Slots.Volumes.MountPath=/data",
	"braked":   "ReplacementStopped=True/TooManyUnhealthy",
	// Answers.
	"404":     "Err.Fault=" + string(cloud.NotFound),
	"outage":  "Err.Fault=" + string(cloud.Outage),
	"invalid": "Err.Fault=" + string(cloud.Invalid),
	"full":    "Err.Fault=" + string(cloud.NoCapacity),
	"denied":  "Err.Fault=" + string(cloud.MissingScope),
}

var front = cloud.Balancer{ID: 1, ConfigID: 2}

func uidOf(name string) string { return name + "0000000" }

// stage is a cluster with the one fleet web, under a leader that has watched for a day.
type stage struct {
	store *state.Store
	d     *state.Draft
	w     *plan.World
	ref   v1.Ref
	// others counts the machines of other fleets, and linode holds what slots own.
	others plan.Census
	linode cloud.Result
	listed bool

	planners []plan.Planner
	board    autoscale.Board
	subject  plan.Subject
	pending  []plan.Request
	wordy    bool
	out      strings.Builder
}

func newStage() *stage {
	offer := func() plan.Offer { return plan.Offer{Version: "2.0.0", Digests: map[string]string{"deb": "sum"}} }
	s := &stage{store: state.NewStore(), w: plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second, Inventory: time.Minute, MaxMachines: 100, Agents: offer}, noon, rand.New(rand.NewPCG(1, 2)))}
	s.w.TermStart, s.w.Listed, s.w.MaintenanceAt, s.d = noon.Add(-24*time.Hour), true, noon, s.store.Draft()
	s.planners = append(slot.Planners(), machine.Planner(), placement.Planner(), balancer.Planner(), inventory.Planner(), inventory.Maintenance(), autoscale.Planner(&s.board))
	state.Clusters.Put(s.d, &state.Cluster{ID: "c", Level: level.Newest, Account: 7})
	state.PutObject(s.d, &v1.ConfigBundle{TypeMeta: v1.TypeOf(v1.KindConfigBundle), ObjectMeta: metav1.ObjectMeta{Name: "site"}, Spec: v1.BundleSpec{Engine: host.EngineExec}})
	return s
}

func (s *stage) commit() {
	if entry := s.d.Entry(); entry != nil {
		must(0, s.store.Apply(s.store.View().Index()+1, entry))
	}
	s.d = s.store.Draft()
}

// arrange runs the commands that set the scene.
func (s *stage) arrange(verb string, words []string) {
	switch verb {
	case "deployment":
		s.declare(v1.KindMachineDeployment, words)
	case "pool":
		s.declare(v1.KindMachinePool, words)
	case "set":
		s.declare(v1.KindMachineSet, words)
	case "apply":
		s.apply(state.CopyOwner(state.OwnerOf(s.d, s.ref)), new(*state.HistoryOf(s.d, s.ref)), words)
	case "web":
		owner := state.CopyOwner(state.OwnerOf(s.d, s.ref))
		set(owner, words)
		state.PutObject(s.d, owner)
	case "history":
		state.Histories.Put(s.d, edited(state.HistoryOf(s.d, s.ref), words))
	case "cluster":
		state.Clusters.Put(s.d, edited(state.ClusterOf(s.d), words))
	case "group":
		state.Groups.Put(s.d, edited(&state.Group{Key: state.Key{Name: "g"}, Fleet: s.ref, Region: "east", ID: 9, Limit: 2}, words))
	case "tombstone":
		state.Tombstones.Put(s.d, edited(&state.Tombstone{Key: state.Key{Name: names.NodeLabel("z")}, At: noon}, words))
	case "world":
		set(s.w, words)
	case "others":
		set(&s.others, words)
	case "linode":
		set(&s.linode, words)
	case "port":
		s.w.Ports[front] = edited(s.w.Ports[front], words)
	case "refused":
		s.w.Refusals[state.Machines.Get(s.d, words[0]).Labels[v1.LabelSet]] = *edited(&plan.Trouble{}, words[1:])
	case "load":
		query := plan.QuerySubject(v1.AutoscaleOf(state.OwnerOf(s.d, s.ref)).Metrics[0].Prometheus.PrometheusQuery)
		reading := s.w.Totals[query]
		reading.At = s.w.Now
		s.w.Totals[query] = *edited(&reading, words)
	case "after":
		s.pass(must(time.ParseDuration(words[0])))
	case "forget":
		for name := range strings.SplitSeq(words[0], ",") {
			state.Machines.Delete(s.d, name)
		}
	default:
		if strings.HasPrefix(verb, "web-") {
			state.Slots.Put(s.d, edited(state.Slots.Get(s.d, verb), words))
			return
		}
		for name := range strings.SplitSeq(verb, ",") {
			s.machine(name, words)
		}
	}
}

func edited[T any](old *T, words []string) *T {
	fresh := new(*old)
	set(fresh, words)
	return fresh
}

// pass moves the clock. Agents that were heard just now go on being heard.
func (s *stage) pass(d time.Duration) {
	for _, seen := range s.w.Seen {
		if seen.HeardAt.Equal(s.w.Now) {
			seen.HeardAt = s.w.Now.Add(d)
		}
	}
	s.w.Now = s.w.Now.Add(d)
}

// declare makes a fleet whose first revision completed long ago.
func (s *stage) declare(kind string, words []string) {
	resource, _ := v1.FindResource(kind)
	owner := resource.New().(v1.Owner)
	owner.SetName("web")
	owner.SetSpec().Template.Spec.ProviderSpec.Value = &v1.Linode{LinodeSettings: v1.LinodeSettings{Type: "small", Image: "v1"}}
	if s.ref = v1.RefOf(owner); kind != v1.KindMachinePool {
		owner.SetSpec().Template.Spec.ProviderSpec.Value.Region = "east"
	}
	if spec := owner.RolloutSpec(); spec != nil { // The cases about the soak ask for one.
		spec.Strategy.Soak = new(v1.Duration)
	}
	s.planners = append(s.planners, fleet.Planner(kind))
	s.apply(owner, &state.History{}, words)
	s.arrange("history", []string{"Revisions.Completed"})
	s.arrange("web", strings.Fields("Ready=False/NotReady Paused=False/NotPaused Progressing=True/InProgress ReplacementStopped=False/WithinLimit RolledBack=False/NotRolledBack"))
}

// apply saves an edit that was made a minute ago, and that the fleet has seen.
func (s *stage) apply(owner v1.Owner, h *state.History, words []string) {
	set(owner, words)
	kinds.Default(owner)
	if app := owner.SetSpec().Template.Spec.App; app != nil { // An image's name stands for its digest.
		h.Image = &state.Pin[string]{Name: app.Image, Value: app.Image}
	}
	must(0, revision.Save(s.d, owner, h, "", noon.Add(-time.Minute)))
	owner = state.CopyOwner(state.OwnerOf(s.d, s.ref))
	owner.OwnerStatus().Revision, owner.OwnerStatus().ObservedGeneration = state.HistoryOf(s.d, s.ref).Current().Number, owner.GetGeneration()
	state.PutObject(s.d, owner)
}

// machine edits a machine and what is seen of it. A new name is first given one that serves.
func (s *stage) machine(name string, words []string) {
	m := state.Machines.Get(s.d, name)
	if m == nil {
		region := ""
		if i := slices.IndexFunc(words, func(w string) bool { return strings.HasPrefix(w, "FailureDomain=") }); i >= 0 {
			_, region, _ = strings.Cut(words[i], "=")
		}
		m = s.serving(name, region)
	}
	both := edited(&struct {
		metav1.ObjectMeta
		Status v1.MachineStatus
		Spec   v1.MachineSpec
		Seen   plan.Seen
	}{m.ObjectMeta, m.Status, m.Spec, *s.w.SeenOf(m)}, words)
	s.w.Seen[string(m.UID)] = &both.Seen
	state.Machines.Put(s.d, &v1.Machine{TypeMeta: m.TypeMeta, ObjectMeta: both.ObjectMeta, Spec: both.Spec, Status: both.Status})
}

// serving makes a machine that has run the current revision for an hour. Machine a has instance 1, and is the oldest.
func (s *stage) serving(name, region string) *v1.Machine {
	owner, id, then := state.OwnerOf(s.d, s.ref), int(name[0]-'a'+1), noon.Add(-time.Hour)
	if len(name) > 1 {
		panic("no such command: " + name)
	}
	m := fleet.Adopt(s.d, s.w, owner, v1.InstanceStatus{}, region)
	v := lifecycle.Provider(m)
	m.Name, m.UID, m.CreationTimestamp.Time = name, types.UID(uidOf(name)), then.Add(time.Duration(id))
	m.Status.Instance = v1.InstanceStatus{Label: name, ID: id, FoundAt: plan.Stamp(then), Tags: v.Tags}
	m.Status.Agent, m.Status.StartedAt, m.Status.ReadySince = &v1.AgentStatus{}, plan.Stamp(then), plan.Stamp(then)
	s.w.Seen[uidOf(name)] = &plan.Seen{
		HeardAt: noon, RevisionAt: then, InstanceAt: noon,
		Instance: &cloud.Instance{ID: id, Label: name, Status: "running", Type: v.Type, PublicIPv4: fmt.Sprint("ip", id), Tags: append([]string{"skein-c"}, v.Tags...)},
		Report: &agentproto.Report{
			Version: "1.0.0", Capabilities: agentproto.Capabilities(), Ready: true, Revision: orders.Revision(m),
			Config:    &agentproto.ConfigReport{ID: orders.ConfigID(m), Result: &host.Result{Outcome: host.OutcomeClean}},
			Upkeep:    &agentproto.UpkeepReport{Boot: "first", Package: "deb"},
			Slot:      &agentproto.SlotReport{Mounted: true},
			Discovery: &agentproto.DiscoveryReport{Written: true},
		},
	}
	for _, nb := range v.NodeBalancers {
		port := lifecycle.PortOf(nb)
		if s.w.Ports[port] == nil {
			s.w.Ports[port] = &plan.Port{Port: cloud.Port{Check: cloud.CheckConnection}, Nodes: map[string][]cloud.Node{}, Writes: map[string]plan.Writes{}, ListedAt: noon}
		}
		label := names.NodeLabel(name)
		s.w.Ports[port].Nodes[label] = []cloud.Node{{ID: id, Label: label, Port: nb.Port, Mode: cloud.ModeAccept, Status: cloud.NodeUp}}
		m.Status.Nodes = append(m.Status.Nodes, v1.NodeStatus{NodeBalancer: nb, Mode: cloud.ModeAccept, Since: plan.Stamp(then)})
	}
	if slots := v1.SlotsOf(owner); slots != nil {
		s.seat(m, slots, names.Lineage(owner))
	}
	// Its own planner fills in the rest.
	past := *s.w
	past.Now = then
	return machine.Plan(s.d, &past, m).M
}

// seat gives machine a the slot web-0, and so on, with all that the slot is to own.
func (s *stage) seat(m *v1.Machine, slots *v1.Slots, labels map[string]string) {
	id, region := m.Status.Instance.ID, lifecycle.Provider(m).Region
	held := &v1.Slot{TypeMeta: v1.TypeOf(v1.KindSlot), ObjectMeta: metav1.ObjectMeta{Name: v1.SlotName("web", id-1), Labels: labels}, Spec: v1.SlotSpec{Ordinal: id - 1, Region: region, Slots: *slots}}
	ip := fmt.Sprint("ip", id)
	for _, v := range slots.Volumes {
		label := names.VolumeLabel("c", held.Name, v.Name)
		held.Status.Volumes = append(held.Status.Volumes, v1.VolumeStatus{Name: v.Name, Label: label, ID: 10 + id, SizeGB: v.SizeGB, State: cloud.VolumeActive, Device: "/dev/x", InstanceID: id, Usable: true, Used: true})
		s.linode.Volumes = append(s.linode.Volumes, cloud.Volume{ID: 10 + id, Label: label, Region: region, Status: cloud.VolumeActive, SizeGB: v.SizeGB, Tags: []string{"skein-c"}, Device: "/dev/x", InstanceID: id, IOReady: true})
	}
	if slots.ReservedIP {
		held.Status.Address = &v1.AddressStatus{IPv4: ip, Assigned: true}
		s.linode.Addresses = append(s.linode.Addresses, cloud.Address{IPv4: ip, Region: region, Tags: []string{names.SlotTag("c", held.Name)}, Assigned: true, InstanceID: id})
	}
	if dns := slots.DNS; dns != nil {
		held.Status.Record = &v1.RecordStatus{DomainID: dns.DomainID, ID: 20 + id, Target: ip, TTL: dns.TTL}
		s.linode.Records = append(s.linode.Records, cloud.Record{DomainID: dns.DomainID, ID: 20 + id, Type: "A", Name: held.Name, Target: ip, TTL: dns.TTL})
	}
	state.Slots.Put(s.d, slot.Fill(held, m))
}
