package demo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/skein-fleet/skein/sandbox/linodesim"
	"github.com/skein-fleet/skein/sandbox/rig"
)

const web = "machinedeployment/web"

var chapters = []struct {
	title string
	play  func(*stage)
}{
	{"Create five machines", create},
	{"Kill the leader", killLeader},
	{"Scale down to two, draining each machine before its delete", scaleDown},
	{"Roll to a new image, one machine at a time", roll},
	{"Dry-run a config change, then apply it in place", reconfigure},
	{"Lose a machine and have it replaced", heal},
	{"Follow a load, and hold still when its metric breaks", followLoad},
	{"Delete the fleet", tearDown},
}

func create(s *stage) {
	s.fleet = fleet{Replicas: 5, Image: "linode/debian12", ReplaceAfter: "5m", Page: "Hello\n"}
	s.apply()
	s.skein("get machines")
	s.expectLedger(5, 0, 5)
}

func killLeader(s *stage) {
	s.do(func() error {
		leader, err := s.rig.WaitLeader(s.ctx)
		if err != nil {
			return err
		}
		s.say("\n$ kill -9 %d   # %s", leader.PID(), leader.Name)
		leader.Kill()
		_, err = s.rig.WaitLeader(s.ctx)
		return err
	})
	s.skein("cluster status")
}

func scaleDown(s *stage) {
	s.fleet.Replicas = 2
	s.skein("scale " + web + " --replicas 2")
	s.skein("rollout status " + web)
	s.expectLedger(5, 3, 5)
	s.skeinGrep("events", "drain|delet")
	s.expectDrained(0)
}

func roll(s *stage) {
	s.fleet.Image = "linode/debian13"
	s.say("web.yaml now has image: %s", s.fleet.Image)
	s.rig.Linode.ResetPeak()
	s.apply()
	s.skein("rollout history " + web)
	s.expectLedger(7, 5, 3)
}

func reconfigure(s *stage) {
	before := s.fleet.Page
	s.fleet.Page = "Hello again\n"
	s.say("site/index.html has been edited.")
	s.save()
	s.skeinExits(2, "dry-run "+web+" --path site")
	s.expectPage(before)
	s.apply()
	s.expectPage(s.fleet.Page)
	s.expectLedger(7, 5, 3)
}

func heal(s *stage) {
	s.fleet.ReplaceAfter = "4s"
	s.say("web.yaml now has replaceAfter: %s, to spare you the usual five minutes.", s.fleet.ReplaceAfter)
	s.apply()
	var victim linodesim.Instance
	s.do(func() error {
		victim = s.rig.Linode.Instances()[0] // the last chapter saw two
		s.say("\nThe instance %s falls silent.", victim.Label)
		s.rig.Agent(victim.ID).Kill()
		return nil
	})
	s.expectLedger(8, 6, 3)
	s.skein("rollout status " + web)
	s.skein("get machines")
	s.expectDrained(victim.ID)
}

func followLoad(s *stage) {
	load := func(value string) {
		s.say("\n$ skein-sandbox load %s", value)
		s.do(func() error { return s.rig.Load.Set(value) })
	}
	s.fleet.LoadURL = s.rig.LoadURL
	s.say("web.yaml now has autoscale, between 2 and 6 machines at 100 requests each.")
	s.apply()
	load("350")
	s.expectLedger(10, 6, 4)
	s.skein("rollout status " + web)
	load("empty")
	s.await(func() error {
		if out, _ := s.rig.Command(s.ctx, rig.CLI, "events").Output(); !strings.Contains(string(out), "MetricMissing") {
			return errors.New("no Event names the missing metric")
		}
		return nil
	})
	s.expectLedger(10, 6, 4)
	load("120")
	s.expectLedger(10, 8, 4)
	s.skeinGrep("events", "scaled(out|in)|missing")
}

func tearDown(s *stage) {
	s.skein("delete " + web + " --wait")
	s.expectLedger(10, 10, 4)
}

// expectLedger waits until Linode has seen exactly these changes through.
func (s *stage) expectLedger(creates, deletes, mostAtOnce int) {
	s.await(func() error {
		l, held := s.rig.Linode.Ledger(), len(s.rig.Linode.Instances())
		if len(l.Creates) != creates || len(l.Deletes) != deletes || held != creates-deletes || l.Peak > mostAtOnce {
			return fmt.Errorf("the simulator saw %d creates, %d deletes and %d instances at once, and holds %d; expected %d, %d and at most %d",
				len(l.Creates), len(l.Deletes), l.Peak, held, creates, deletes, mostAtOnce)
		}
		return nil
	})
	s.say("\nChecked: Linode has seen %d creates and %d deletes, and holds %d instances.", creates, deletes, creates-deletes)
}

// expectDrained checks that the drain step ran before each delete, except on
// the instance that was lost.
func (s *stage) expectDrained(lost int) {
	s.do(func() error {
		for _, deleted := range s.rig.Linode.Ledger().Deletes {
			mark, err := os.Stat(s.fileOf(deleted.InstanceID, "drained"))
			if deleted.InstanceID != lost && (err != nil || mark.ModTime().After(deleted.Time)) {
				return fmt.Errorf("%s was deleted before it had drained", deleted.Label)
			}
		}
		return nil
	})
	s.say("\nChecked: every working machine drained before its delete.")
}

func (s *stage) expectPage(want string) {
	s.do(func() error {
		for _, in := range s.rig.Linode.Instances() {
			if got, _ := os.ReadFile(s.fileOf(in.ID, "index.html")); string(got) != want {
				return fmt.Errorf("%s has the page %q, not %q", in.Label, got, want)
			}
		}
		return nil
	})
	s.say("\nChecked: every machine has the page %q.", strings.TrimSpace(want))
}

// fileOf returns the path of a file on an instance, or "" if it never booted.
func (s *stage) fileOf(instanceID int, name string) string {
	if a := s.rig.Agent(instanceID); a != nil {
		return filepath.Join(a.StateDir, name)
	}
	return ""
}
