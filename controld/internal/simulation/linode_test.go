package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

const (
	// pageSize is tiny, so that small fleets have listings that can fail halfway.
	pageSize   = 5
	groupLimit = 3
	// lateness is the longest that a create takes to land after its caller gave up.
	lateness     = 90 * time.Second
	shutdownTime = 10 * time.Second
)

// linode is the model of the account: what really exists, whatever Skein believes.
type linode struct {
	kept
	instances []*instance
	nodes     []*node
	groups    []cloud.Group
	lastID    int

	full      map[string]bool // regions and types without capacity
	barren    map[string]bool // regions whose instances never start their agents
	downUntil time.Time
	linger    time.Duration
	latency   time.Duration
	// Creates are limited to rate.Limit in each window, if that is set.
	rate cloud.Rate
	// account is the token's user. Above 99 it is of another account, and sees nothing.
	account int
	// These stage one fault each, for scenarios.
	nextCreateLate time.Duration
	ignoresDelete  bool
}

type instance struct {
	cloud.Instance
	// slot is its hostname, if that is a slot's.
	slot string
	// uid is the machine whose secret its user data holds. A foreign one has none.
	uid, userData string
	group         int
	createdAt     time.Time
	deleting      bool
	// toldToStop is true once Linode has answered a call to shut it down, and off once that has had its effect.
	toldToStop, off bool
	// wasOffline is true once it has died. It may return between Linode's word and the delete.
	wasOffline  bool
	maintenance time.Time // since when
	agent       *agent
	expected    expected
}

func (l *linode) start() {
	l.full, l.barren, l.latency, l.account = map[string]bool{}, map[string]bool{}, 100*time.Millisecond, 7
	l.instances = []*instance{
		{Instance: cloud.Instance{ID: 1, Label: "web-other-cluster", Status: "running", Tags: []string{clusterTag + "c"}}},
		{Instance: cloud.Instance{ID: 2, Label: "web-cloned-by-hand", Status: "running", Tags: []string{clusterTag}}},
	}
	l.nodes, l.lastID = []*node{{Node: cloud.Node{ID: 3, Label: "skein-not-ours", Port: 80, Mode: cloud.ModeAccept}, balancer: 1}}, 3
}

func (l *linode) find(id int) *instance {
	if i := slices.IndexFunc(l.instances, func(in *instance) bool { return in.ID == id }); i >= 0 {
		return l.instances[i]
	}
	return nil
}

// of lists a fleet's instances.
func (l *linode) of(m manifest) []*instance {
	return slices.DeleteFunc(l.ours(), func(in *instance) bool { return !strings.HasPrefix(in.Label, m.Name+"-") })
}

// ours lists the instances that Skein created and has not released.
func (l *linode) ours() []*instance {
	return slices.DeleteFunc(slices.Clone(l.instances), func(in *instance) bool { return in.uid == "" || !cloud.HasTag(in.Tags, clusterTag) })
}

func (l *linode) destroy(in *instance) {
	l.instances = slices.DeleteFunc(l.instances, func(other *instance) bool { return other == in })
	in.deleting = true
}

func failure(fault cloud.Fault) cloud.Result {
	return cloud.Result{Err: &cloud.Error{Fault: fault, Reason: string(fault)}}
}

// call delivers a job to Linode, and some answer back.
func (w *world) call(job leader.Job, deposed bool, reply func(cloud.Result)) {
	l, op := &w.linode, job.Call.Op
	w.countCall(job.Call)
	if !deposed {
		w.checkFrozen(job)
	}
	if op == cloud.OpCreate && w.servers != nil {
		job.Call.Create = w.withToken(job.UID, *job.Call.Create)
	}
	delay := func() time.Duration {
		if w.stormy {
			return w.upTo(time.Second)
		}
		return l.latency / 2
	}
	answer := func(r cloud.Result) {
		r.Account = l.account
		w.after(delay(), func() { reply(r) })
	}
	w.after(delay(), func() {
		switch {
		case w.now.Before(l.downUntil) || w.fault(0.04):
			answer(failure(pick(w, cloud.Outage, cloud.Unreachable, cloud.BadToken, cloud.RateLimited)))
		case job.Call.Account != 0 && job.Call.Account != l.account:
			answer(failure(cloud.WrongAccount))
		case l.account > 99:
			answer(cloud.Result{Pages: 1})
		case op == cloud.OpDelete && l.ignoresDelete:
			l.ignoresDelete = false
			answer(cloud.Result{})
		case op == cloud.OpCreate && l.nextCreateLate > 0:
			w.after(l.nextCreateLate, func() { w.perform(job) })
			l.nextCreateLate = 0
			answer(failure(cloud.Outage))
		case op == cloud.OpCreate && w.fault(0.1):
			w.logf("the create of %s will land late", job.Call.Label)
			w.after(w.upTo(lateness), func() { w.perform(job) })
			answer(failure(cloud.Outage))
		case (op == cloud.OpSetNodeMode || op == cloud.OpRemoveNode || op == cloud.OpDelete || op == cloud.OpRetag) && w.fault(0.1):
			w.logf("Linode accepts a %s, and does nothing", op)
			answer(cloud.Result{Node: job.Call.Node})
		case w.strikeKept(job, answer):
		case op.Writes() && w.fault(0.15):
			w.perform(job)
			w.logf("the answer to that %s is lost", op)
			answer(failure(cloud.Outage))
		default:
			answer(w.perform(job))
		}
	})
}

func (w *world) perform(job leader.Job) (r cloud.Result) {
	l, call := &w.linode, job.Call
	in := l.find(call.InstanceID)
	switch call.Op {
	case cloud.OpCreate:
		return w.create(job)
	case cloud.OpCatalog:
		r.Catalog = catalog
	case cloud.OpList:
		return w.list(call.Page)
	case cloud.OpFind:
		for _, in := range l.instances {
			if in.Label == call.Label && w.visible(in) {
				r.Instances = append(r.Instances, in.Instance)
			}
		}
	case cloud.OpMaintenance:
		for _, in := range l.instances {
			if !in.maintenance.IsZero() {
				r.Maintenance = append(r.Maintenance, in.ID)
			}
		}
	case cloud.OpGet, cloud.OpDelete, cloud.OpRetag:
		if in == nil {
			return failure(cloud.NotFound)
		}
		w.change(in, call)
		r.Instance = in.Instance
	case cloud.OpShutdown:
		return w.shutDown(in, call)
	case cloud.OpReboot:
		return w.reboot(call)
	case cloud.OpFindGroup, cloud.OpCreateGroup, cloud.OpDeleteGroup:
		return l.group(call)
	case cloud.OpListNodes, cloud.OpAddNode, cloud.OpSetNodeMode, cloud.OpRemoveNode:
		return w.node(job)
	default:
		return w.keep(call)
	}
	return r
}

func (w *world) shutDown(in *instance, call cloud.Call) cloud.Result {
	if in == nil {
		return failure(cloud.NotFound)
	}
	w.checkTouch(in, call)
	if in.toldToStop = true; in.Status != "running" {
		return failure(pick(w, cloud.Invalid, cloud.Outage))
	}
	if !w.fault(0.1) { // Otherwise it is accepted, and does nothing.
		w.logf("Linode shuts %d down", in.ID)
		in.off, in.Status = true, "shutting_down"
		w.after(shutdownTime, func() {
			if !in.deleting {
				in.Status = "offline"
			}
		})
	}
	return cloud.Result{}
}

// visible hides new instances from searches now and then.
func (w *world) visible(in *instance) bool {
	return w.now.Sub(in.createdAt) > 20*time.Second || !w.fault(0.5)
}

func (w *world) list(page int) (r cloud.Result) {
	var all []cloud.Instance
	for _, in := range w.linode.instances {
		// The filter matches loosely, and pages that shift can skip anything.
		if len(in.Tags) > 0 && w.visible(in) && !w.fault(0.1) {
			all = append(all, in.Instance)
		}
	}
	r.Pages = max(1, (len(all)+pageSize-1)/pageSize)
	r.Instances = all[min(len(all), (page-1)*pageSize):min(len(all), page*pageSize)]
	return r
}

func (w *world) create(job leader.Job) cloud.Result {
	l, spec := &w.linode, job.Call.Create
	if l.rate.Limit > 0 && !w.now.Before(l.rate.Reset) {
		l.rate.Remaining, l.rate.Reset = l.rate.Limit, w.now.Add(15*time.Second)
	}
	var r cloud.Result
	switch {
	case l.rate.Limit > 0 && l.rate.Remaining == 0:
		r = failure(cloud.RateLimited)
	case l.full[spec.Region], l.full[spec.Type]:
		r = failure(cloud.NoCapacity)
	case spec.GroupID != 0 && (l.members(spec.GroupID) >= groupLimit || !slices.ContainsFunc(l.groups, func(g cloud.Group) bool { return g.ID == spec.GroupID })):
		r = failure(cloud.Invalid)
	case !l.mayAssign(spec.ReservedIP):
		r = failure(cloud.Invalid)
	case slices.ContainsFunc(l.instances, func(in *instance) bool { return in.Label == job.Call.Label }):
		r = failure(cloud.LabelTaken)
	default:
		l.lastID++
		in := &instance{uid: job.UID, userData: spec.UserData, group: spec.GroupID, createdAt: w.now, Instance: cloud.Instance{
			ID: l.lastID, Label: job.Call.Label, Status: "provisioning", Region: spec.Region, Type: spec.Type, Image: spec.Image, Tags: spec.Tags,
			Created: w.now, PrivateIP: fmt.Sprintf("192.168.%d.%d", 128+l.lastID/256, l.lastID%256),
		}}
		w.logf("Linode creates %d (%s, %s)", in.ID, in.Label, in.Image)
		w.takeSlot(in, spec)
		w.checkCreate(in)
		w.checks.creates++
		l.instances = append(l.instances, in)
		w.boot(in)
		r.Instance = in.Instance
	}
	l.rate.Remaining = max(0, l.rate.Remaining-1)
	r.Rate = l.rate
	return r
}

func (w *world) change(in *instance, call cloud.Call) {
	if call.Op.Writes() {
		w.checkTouch(in, call)
	}
	switch {
	case call.Op == cloud.OpRetag:
		tags := slices.DeleteFunc(slices.Clone(in.Tags), func(tag string) bool { return cloud.HasTag(call.RemoveTags, tag) || cloud.HasTag(call.AddTags, tag) })
		in.Tags = append(tags, call.AddTags...)
	case call.Op == cloud.OpDelete && !in.deleting:
		w.logf("Linode deletes %d (%s)", in.ID, in.Label)
		in.deleting, in.Status = true, "deleting"
		w.after(w.linode.linger, func() { w.linode.destroy(in) })
	}
}

func (l *linode) members(group int) (n int) {
	for _, in := range l.instances {
		if in.group == group {
			n++
		}
	}
	return n
}

func (l *linode) group(call cloud.Call) (r cloud.Result) {
	i := slices.IndexFunc(l.groups, func(g cloud.Group) bool { return g.ID == call.Group.ID })
	switch {
	case call.Op == cloud.OpFindGroup:
		for _, g := range l.groups {
			if g.Members = l.members(g.ID); g.Label == call.Group.Label {
				r.Groups = append(r.Groups, g)
			}
		}
	case call.Op == cloud.OpCreateGroup:
		l.lastID++
		r.Groups = []cloud.Group{{ID: l.lastID, Label: call.Group.Label, Region: call.Group.Region, Limit: groupLimit}}
		l.groups = append(l.groups, r.Groups[0])
	case i < 0:
		return failure(cloud.NotFound)
	case l.members(l.groups[i].ID) > 0:
		return failure(cloud.Invalid)
	default:
		l.groups = slices.Delete(l.groups, i, i+1)
	}
	return r
}
