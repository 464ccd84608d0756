package simulation

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/preview"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// inspect runs the scenario commands that look at something, and reports whether it knew the verb.
func (s *scenario) inspect(verb string, target v1.Ref, args []string) bool {
	say := func(format string, args ...any) { s.decisions = append(s.decisions, fmt.Sprintf(format, args...)) }
	switch verb {
	case "describe":
		m := state.Machines.Get(s.view(), target.Name)
		in := m.Status.Instance
		say("%s is %s; instance %d is %q at %q, with the tags %v", m.Name, m.Status.Phase, in.ID, in.State, in.PrivateIP, in.Tags)
		for _, c := range m.Status.Conditions {
			say("%s", strings.TrimSpace(fmt.Sprintf("%s=%s %s %s", c.Type, c.Status, c.Reason, c.Message)))
		}
		for _, wait := range m.Status.Waiting {
			say("since %s: %s: %s; until %s", wait.Since.Sub(epoch).Truncate(time.Second), wait.Reason, wait.Message, wait.Until)
		}
	case "plan":
		m, after := s.manifest, s.store.Draft()
		for _, setting := range args {
			m.set(setting)
		}
		if _, err := admit.Apply(after, m.resolved(admit.Env{Settings: settings, Now: s.now, Rand: rand.New(rand.NewPCG(1, 1))}), m.objects(), admit.Declare); err != nil {
			panic(err)
		}
		p := preview.Write{Before: s.store.Draft(), After: after, Env: admit.Env{Settings: settings, Now: s.now}}.Project(m.ref())[0].Whole
		say("plan %s: %d now, %d at the peak, %d after; create %d, replace %v, in place %v, delete %v", args, p.Before, p.Peak, p.After, p.Create, p.Replace, p.InPlace, p.Delete)
	case "history":
		for _, rev := range revision.Entries(s.view(), state.HistoryOf(s.view(), target)) {
			say("revision %d: completed=%t failed=%q note=%q changes=%d", rev.Number, rev.Completed, rev.Failed, rev.Note, len(rev.Changes))
		}
	case "visible":
		for _, o := range s.checkShown(s.store.Draft()) {
			if _, isEvent := o.(*v1.Event); !isEvent {
				say("%s", v1.RefOf(o))
			}
		}
	case "tags":
		for _, in := range s.linode.ours() {
			say("%s has the tags %v", in.Label, in.Tags[1:])
		}
	default:
		return false
	}
	s.inspected = true
	return true
}

// stage runs the scenario commands that arrange things at Linode or on the servers, and reports whether it knew the verb.
func (s *scenario) stage(verb string, args []string, chosen func() *instance) bool {
	l := &s.linode
	switch verb {
	case "late-create":
		l.nextCreateLate = duration(args[0])
	case "ignore-delete":
		l.ignoresDelete = true
	case "rate-limit":
		l.rate.Limit = int(intstr.Parse(args[0]).IntVal)
	case "other-account":
		l.account = int(intstr.Parse(args[0]).IntVal)
	case "tag":
		chosen().Tags = append(slices.Clone(chosen().Tags), args[1])
	case "untag-all":
		for _, in := range l.ours() {
			in.Tags = nil
		}
	case "old-disk":
		s.oldDisk = saved{s.save(), s.clock, s.now}
	case "boot-old-disk":
		s.loseLeader("and its disk are lost; the host returns with an old one", time.Second)
		s.rewind(s.load(s.oldDisk.file), s.oldDisk.clock)
		s.doubted = true
	case "restart-all":
		s.loseLeader("and every other server stop", time.Second)
		s.doubted = true
	case "adopt":
		s.adopt(s.manifest)
	case "scope":
		s.scope, s.scopedShare = args, 1
	case "servers":
		s.startServers()
	case "rotate":
		s.rotate(map[string]v1.Rotated{"key": v1.RotatedKey, "ca": v1.RotatedCA}[args[0]], false)
	case "copy-key":
		s.copyKey()
	case "bucket-down":
		s.bucket.downUntil = s.now.Add(duration(args[0]))
	case "restore":
		s.restoreFromBucket()
	case "subscribe":
		s.history.narrate = s.decide
		s.subscribe()
	case "install-agent":
		s.boot(chosen())
	default:
		return false
	}
	return true
}

// checkUnaltered catches a planner that changes a stored record in place. The
// leader would see the change, and no other server would.
func (s *scenario) checkUnaltered(c state.Change) {
	text := func(r state.Record) string {
		data, _ := json.Marshal(r)
		return string(data)
	}
	if was, known := s.committed[c.Old]; known && text(c.Old) != was {
		s.broken(1, "a stored record was changed in place, from\n%s to\n%s", was, text(c.Old))
	}
	if delete(s.committed, c.Old); c.New != nil {
		s.committed[c.New] = text(c.New)
	}
}
