package job

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/plan"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/level"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// momentsOf plans a job at each time, and returns the ids that it gave out. It has no fleet, so nothing starts.
func momentsOf(t *testing.T, cron, zone string, times []time.Time) (ids []string) {
	d := state.NewStore().Draft()
	state.Clusters.Put(d, &state.Cluster{Level: level.Newest})
	j := &v1.Job{TypeMeta: v1.TypeOf(v1.KindJob), Spec: v1.JobSpec{Fleet: "web", Schedule: &v1.JobSchedule{Cron: cron, TimeZone: zone}}}
	j.Name, j.Status.Next = "nightly", First(j, times[0])
	state.Jobs.Put(d, j)
	for _, now := range times {
		w := plan.NewWorld(plan.Settings{Heartbeat: 10 * time.Second}, now, rand.New(rand.NewPCG(1, 1))) // Each pass has a new leader.
		next := Plan(d, w, state.Jobs.Get(d, j.Name))
		if !next.WakeAt.After(now) {
			t.Fatalf("at %s the job is planned again at once", now)
		}
		if round := state.Jobs.Get(d, j.Name).Status.Current; round != nil {
			ids = append(ids, round.ID)
		}
	}
	return slices.Compact(ids)
}

func every(step time.Duration, from string, length time.Duration) (times []time.Time) {
	start, _ := time.Parse(time.RFC3339, from)
	for at := time.Duration(0); at <= length; at += step {
		times = append(times, start.Add(at))
	}
	return times
}

func TestEachMomentHasOneID(t *testing.T) {
	const step = 10 * time.Minute
	night := every(step, "2030-01-01T02:00:00Z", 2*time.Hour)
	for name, c := range map[string]struct {
		cron, zone string
		times      []time.Time
		want       []string
	}{
		"the clocks skip its time":        {"30 2 * * *", "Europe/Berlin", every(step, "2030-03-30T12:00:00Z", 48*time.Hour), []string{"20300331T010000Z", "20300401T003000Z"}},
		"the clocks repeat its time":      {"30 2 * * *", "Europe/Berlin", every(step, "2030-10-26T12:00:00Z", 48*time.Hour), []string{"20301027T003000Z", "20301028T013000Z"}},
		"the next leader's clock is slow": {"0 3 * * *", "", slices.Concat(night, night), []string{"20300101T030000Z"}},
		"a year passes with no leader":    {"* * * * *", "", every(365*24*time.Hour, "2030-01-01T00:00:30Z", 365*24*time.Hour), []string{"20310101T000000Z"}},
	} {
		if got := momentsOf(t, c.cron, c.zone, c.times); !slices.Equal(got, c.want) {
			t.Errorf("when %s, the runs are %v, not %v", name, got, c.want)
		}
	}
}

func TestANewScheduleDoesNotReturnToAMomentThatHasRun(t *testing.T) {
	ran := time.Date(2030, 1, 1, 3, 0, 0, 0, time.UTC)
	j := &v1.Job{Spec: v1.JobSpec{Schedule: &v1.JobSchedule{Cron: "0 * * * *"}}, Status: v1.JobStatus{Last: &v1.JobRound{Due: metav1.NewMicroTime(ran)}}}
	if first := First(j, ran.Add(-time.Second)); !first.Time.Equal(ran.Add(time.Hour)) {
		t.Errorf("the first moment is %s", first)
	}
}
