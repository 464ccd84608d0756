package simulation

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/each"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const fetchTime = 3 * time.Second

// hosted is the model of a machine's application.
type hosted struct {
	// app is the version that is installed, as of appRevision, and appSecret the value that it was started with.
	app, appRevision, appSecret string
	// fetched has each digest that is on the disk, and fetching those that are on their way.
	fetched, fetching map[string]bool
	fetchFailed       map[string]bool
}

func imageOf(version string) string { return "registry.test/shop:" + version }

// application adds what the manifest says of an application, its release command and its job.
func (m manifest) application(owner v1.Owner) []v1.Object {
	if m.App != "" {
		owner.SetSpec().Template.Spec.App = &v1.App{Image: imageOf(m.App), Port: 8080}
		if m.Bundle != "" && m.Secret != "" {
			owner.SetSpec().Template.Spec.App.EnvFrom = []string{"db"}
		}
	}
	if spec := owner.RolloutSpec(); spec != nil {
		if spec.After = m.After; m.Release != "" && m.App+m.Bundle != "" {
			spec.Release = &v1.Release{Command: []string{m.Release}, Timeout: v1.Duration(runTimeout)}
		}
	}
	if m.Job == "" {
		return nil
	}
	job := &v1.Job{TypeMeta: v1.TypeOf(v1.KindJob), ObjectMeta: metav1.ObjectMeta{Name: m.Name}, Spec: v1.JobSpec{
		Fleet: m.Name, Command: []string{m.Job}, Retries: m.Retries, Timeout: v1.Duration(runTimeout), Machines: m.On,
	}}
	if m.Cron != "" {
		job.Spec.Schedule = &v1.JobSchedule{Cron: strings.ReplaceAll(m.Cron, "_", " "), TimeZone: m.Zone}
	}
	return []v1.Object{job}
}

// resolved gives the registry's answer for the manifest's image.
func (m manifest) resolved(env admit.Env) admit.Env {
	env.Digests = map[admit.FleetImage]string{{Fleet: m.ref(), Image: imageOf(m.App)}: digests[m.App]}
	return env
}

func (w *world) randomApp(m *manifest) {
	m.App, m.Release = pick(w, "a", "a", "a", ""), pick(w, "", quick, quick, slow)
	m.Job, m.Cron, m.Retries, m.On = pick(w, "", quick, slow, fails), pick(w, "*_*_*_*_*", "*/3_*_*_*_*"), pick[int32](w, 0, 2), pick(w, v1.JobOnOne, v1.JobOnOne, v1.JobOnAll)
	if m.hasDefaults() && m.App != "" {
		m.Unavailable = intstr.FromInt32(1)
	}
}

// operateApp ships a version, or runs the job.
func (w *world) operateApp(m *manifest, fleets []*manifest) {
	switch n := w.rand.IntN(10); {
	case n < 2 && m.Job != "":
		w.act(v1.Ref{Kind: v1.KindJob, Name: m.Name}, v1.ActionRun)
		return
	case n < 3:
		w.registryDownUntil = w.now.Add(w.upTo(3 * time.Minute))
	case n < 5:
		m.Release = pick(w, quick, slow, fails)
	}
	m.App = pick(w, "a", "b", "b", "c", "c", "", pick(w, harms...))
	w.declare(m, fleets)
}

// deleteJobs lets a cluster come to rest.
func (w *world) deleteJobs() {
	for len(state.Jobs.Names(w.view())) > 0 {
		w.delete(v1.Ref{Kind: v1.KindJob, Name: state.Jobs.Names(w.view())[0]}, false)
		w.run(runTimeout)
	}
}

// fetch keeps exactly what the orders list, and what the application runs from.
func (w *world) fetch(in *instance) {
	a := in.agent
	if a.fetched == nil {
		a.fetched, a.fetching, a.fetchFailed = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	listed := each.Map(a.orders.Fetch, func(f agentproto.Artifact) string { return f.Digest })
	maps.DeleteFunc(a.fetched, func(digest string, _ bool) bool { return !slices.Contains(listed, digest) && digest != digests[a.app] })
	a.report.Fetched = nil
	for _, digest := range listed {
		if a.fetched[digest] {
			a.report.Fetched = append(a.report.Fetched, agentproto.Fetched{Digest: digest})
			continue
		} else if a.fetchFailed[digest] {
			a.report.Fetched = append(a.report.Fetched, agentproto.Fetched{Digest: digest, Failure: "the registry does not answer"})
		}
		if !a.fetching[digest] {
			a.fetching[digest] = true
			w.after(fetchTime, func() {
				down := w.now.Before(w.registryDownUntil)
				if a.fetching[digest], a.fetchFailed[digest] = false, down; !down {
					a.fetched[digest] = true
				}
				w.speak(in)
			})
		}
	}
}

// runApp starts, replaces or removes the application if the orders allow it, and reports whether it is as they have it.
func (w *world) runApp(in *instance, o agentproto.Orders) bool {
	a := in.agent
	asOrdered := o.App == nil && a.app == "" || a.appRevision == o.Revision
	a.report.AppKept = !asOrdered && o.KeepApp && a.app != "" && !a.stopped
	switch {
	case asOrdered:
		return true
	case a.report.AppKept:
		return false
	case o.HoldApp || o.Drain != nil || !w.mounted(in) || o.App != nil && !a.fetched[o.App.Digest]:
		return false
	}
	if m := state.MachineByUID(w.view(), in.uid); m.Status.StartedAt != nil && !a.stopped && (!w.forgotten[in.uid] || m.Status.Update == nil && a.app != "") {
		w.broken(3, "instance %d restarts its application, and is not drained", in.ID)
	}
	a.app, a.appRevision, a.appSecret, a.report.AppFailure = "", o.Revision, string(o.Variables["password"]), nil
	if o.App != nil {
		w.checkReleased(in)
		if a.app = bundleName(o.App.Digest); a.app == fails {
			a.report.AppFailure = &agentproto.AppFailure{Revision: o.Revision, Crashing: true, Message: "it exits at once"}
		}
	}
	return true
}

// checkFetchedFirst judges a drain that begins. No machine waits out of service for a registry.
func (w *world) checkFetchedFirst(in *instance, o agentproto.Orders) {
	m, a := state.MachineByUID(w.view(), in.uid), in.agent
	changes := o.App != nil && m.Status.Update != nil && m.Status.Removal == nil && o.App.Digest != digests[a.app]
	if changes && !a.fetched[o.App.Digest] && !a.failed && !w.forgotten[in.uid] {
		w.broken(9, "instance %d is drained for an application that it has not fetched", in.ID)
	}
}

// TestTheLastMachineOfAnApplicationServes holds a fleet to one serving machine, whatever its budget, through a good release, a bad one and an undo.
func TestTheLastMachineOfAnApplicationServes(t *testing.T) {
	overSeeds(t, *seeds/10, func(w *world) {
		m := w.randomManifest(3)
		m.Kind, m.App, m.Release, m.Balancer = pick(w, v1.KindMachineDeployment, v1.KindMachinePool), "a", quick, pick[int32](w, 0, 1)
		m.Surge, m.Unavailable, m.Soak = intstr.FromInt32(1), pick(w, intstr.FromInt32(1), intstr.FromString("100%")), ""
		w.apply(m)
		w.finish(m)
		w.holdFloor(m, int(m.Replicas)-1)
		w.shake()
		m.App = "b"
		w.insist(m)
		w.finish(m)
		bad := m
		bad.App, w.harmDelay = pick(w, fails, sickens), w.upTo(50*time.Second)
		w.insist(bad)
		w.until(bad, func() string {
			if w.progressing(bad).Status != metav1.ConditionFalse {
				return "the bad release has not stopped"
			}
			return ""
		})
		if w.stormy = false; len(w.checks.reached) != 1 {
			w.broken(9, "the bad release reached %d machines", len(w.checks.reached))
		}
		w.insist(m)
		if w.finish(m); w.once.releases != 3 {
			w.broken(13, "three revisions ran their release command %d times", w.once.releases)
		}
	})
}
