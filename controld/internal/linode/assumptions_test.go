package linode_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// assumptions returns the rows of the table on a page of the manual: each switch, and what is assumed.
func assumptions(t *testing.T, page string) (rows [][2]string) {
	manual, err := os.ReadFile("../../../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range regexp.MustCompile("(?m)^\\| ([^|]+) \\|[^|]+\\| `(\\w+)` \\|\r?$").FindAllStringSubmatch(string(manual), -1) {
		rows = append(rows, [2]string{row[2], row[1]})
	}
	return rows
}

func report(t *testing.T, found map[string]finding) string {
	var out strings.Builder
	records := [][2]string{{recordsWork, "A record can be made, changed and found by its name"}}
	for _, row := range slices.Concat(assumptions(t, "linode.md"), assumptions(t, "stateful.md"), records) {
		f := cmp.Or(found[row[0]], finding{unsettled, "no answer showed it"})
		fmt.Fprintf(&out, "\n%-17s %s", f.verdict, row[1])
		if f.detail != "" {
			fmt.Fprintf(&out, " [%s]", f.detail)
		}
	}
	return out.String()
}

func switchNames() (names []string) {
	for field := range reflect.TypeFor[linodesim.Switches]().Fields() {
		names = append(names, field.Name)
	}
	return names
}

// direct answers without a network, so that a trial can run on synctest's clock.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = "", "" // as a server sees it
	if r.Body == nil {
		r.Body = http.NoBody
	}
	answer := httptest.NewRecorder()
	d.ServeHTTP(answer, r)
	return answer.Result(), nil
}

// rehearse runs the live test's inquiry against a simulator, and checks that it leaves nothing and keeps to its price.
func rehearse(t *testing.T, opts linodesim.Options, prepare func(*linodesim.Sim, *trial)) (found map[string]finding, err error) {
	synctest.Test(t, func(t *testing.T) {
		opts.Lag, opts.BootTime, opts.Limits = time.Minute, 40*time.Second, linodesim.LinodeLimits()
		sim := linodesim.New(opts)
		defer sim.Close()
		sim.AddToken(linodesim.Credential{Token: "narrow", Scopes: []string{"linodes:read_write"}})
		theirs := sim.AddInstance(linodesim.Instance{Label: "skein-live-of-another-run"})
		run := &trial{ctx: t.Context(), web: &http.Client{Transport: direct{sim}}, url: "http://simulator.invalid", token: linodesim.DefaultToken, narrowToken: "narrow", domain: "7"}
		sim.AddDomain(7, "example.test")
		prepare(sim, run)
		found, err = inquire(run)

		if left := sim.Instances(); len(left) != 1 || left[0].ID != theirs.ID || len(sim.Ledger().Creates) > mostInstances {
			t.Errorf("%d creates left %+v", len(sim.Ledger().Creates), left)
		}
		if len(sim.Volumes())+len(sim.ReservedIPs())+len(sim.Records()) > 0 {
			t.Errorf("it left %+v, %+v and %+v", sim.Volumes(), sim.ReservedIPs(), sim.Records())
		}
		for _, path := range []string{balancersPath, vpcsPath, firewallsPath} {
			if left := run.get(path); !left.ok() || len(left.Data) > 0 {
				t.Errorf("%s: %s, with %d left", path, left, len(left.Data))
			}
		}
	})
	return found, err
}

func TestTheManualListsEveryOpenAssumption(t *testing.T) {
	var listed []string
	for _, row := range assumptions(t, "linode.md") {
		listed = append(listed, row[0])
	}
	if want := switchNames(); !slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(want))) {
		t.Errorf("docs/linode.md lists %v, and the simulator has %v", listed, want)
	}
}

func TestTheLiveTestTellsEachAssumptionFromItsOpposite(t *testing.T) {
	cases := linodesim.BothAnswers()
	for _, name := range switchNames() {
		var one linodesim.Switches
		reflect.ValueOf(&one).Elem().FieldByName(name).SetBool(true)
		cases[name] = one
	}
	for name, switches := range cases {
		t.Run(name, func(t *testing.T) {
			found, err := rehearse(t, linodesim.Options{Switches: switches}, func(*linodesim.Sim, *trial) {})
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range switchNames() {
				want := holds
				if reflect.ValueOf(switches).FieldByName(name).Bool() {
					want = opposite
				}
				if found[name].verdict != want {
					t.Errorf("%s: got %+v, want %s", name, found[name], want)
				}
			}
		})
	}
}

// keptSwitchNames leaves out NewVolumesHoldNoise, which only a guest can see.
var keptSwitchNames = []string{"VolumeLabelsRepeat", "VolumesLinger", "AttachWhileStarting", "ReservedNeedsLegacy", "AddressReadsApart", "NoIOReady"}

func TestTheLiveTestSettlesWhatSlotsAssume(t *testing.T) {
	for _, flipped := range keptSwitchNames {
		var kept linodesim.KeptOptions
		reflect.ValueOf(&kept).Elem().FieldByName(flipped).SetBool(true)
		found, err := rehearse(t, linodesim.Options{Kept: kept}, func(*linodesim.Sim, *trial) {})
		for _, name := range append(keptSwitchNames, recordsWork) {
			if want := map[bool]verdict{false: holds, true: opposite}[name == flipped]; err != nil || found[name].verdict != want {
				t.Errorf("with %s, %s: got %+v and %v, want %s", flipped, name, found[name], err, want)
			}
		}
		if got := strings.Count(report(t, found), string(opposite)); got != 1 {
			t.Errorf("with %s, the manual's rows give:%s", flipped, report(t, found))
		}
	}
}

func TestTheLiveTestSaysWhatAnAccountCannotSettle(t *testing.T) {
	for _, c := range []struct {
		account linodesim.Options
		narrow  string
		open    string
	}{
		{linodesim.Options{Interfaces: linodesim.LegacyOnly}, "narrow", "PrivateIPNeedsLegacy VPCInterfaceNeedsFirewall ReservedNeedsLegacy"},
		{linodesim.Options{Interfaces: linodesim.LinodeOnly, DefaultFirewall: true}, "narrow", "VPCInterfaceNeedsFirewall"},
		{linodesim.Options{OlderAccount: true}, "", "SharedRateBudget AttachNeedsScopes"},
	} {
		found, err := rehearse(t, c.account, func(_ *linodesim.Sim, run *trial) { run.narrowToken = c.narrow })
		open := slices.DeleteFunc(slices.Concat(switchNames(), keptSwitchNames), func(name string) bool { return found[name].verdict == holds })
		if err != nil || strings.Join(open, " ") != c.open || strings.Count(report(t, found), string(unsettled)) != len(open) {
			t.Errorf("%v: %v%s", c.account.Interfaces, err, report(t, found))
		}
	}
}

func TestTheLiveTestCleansUpAfterTrouble(t *testing.T) {
	for name, trouble := range map[string]func(*linodesim.Sim, *trial){
		"a create lies": func(sim *linodesim.Sim, _ *trial) {
			sim.Inject(linodesim.Fault{Kind: linodesim.ServerError, Lie: true, Op: linodesim.OpCreate})
		},
		"other creates lie": func(sim *linodesim.Sim, _ *trial) {
			sim.Inject(linodesim.Fault{Kind: linodesim.ServerError, Lie: true, Op: linodesim.OpFurnish, Count: 2})
		},
		"creates for slots lie": func(sim *linodesim.Sim, _ *trial) {
			for _, op := range []linodesim.Op{linodesim.OpCreateVolume, linodesim.OpReserveIP, linodesim.OpCreateRecord} {
				sim.Inject(linodesim.Fault{Kind: linodesim.ServerError, Lie: true, Op: op})
			}
		},
		"deletes do nothing": func(sim *linodesim.Sim, _ *trial) {
			sim.Inject(linodesim.Fault{Kind: linodesim.NoEffect, Op: linodesim.OpDelete, Count: 8})
		},
		"Ctrl-C": func(_ *linodesim.Sim, run *trial) {
			ctx, cancel := context.WithCancel(run.ctx)
			run.ctx = ctx
			time.AfterFunc(90*time.Second, cancel)
		},
	} {
		t.Run(name, func(t *testing.T) {
			found, _ := rehearse(t, linodesim.Options{Switches: linodesim.Flipped()}, trouble)
			for name, f := range found {
				if f.verdict == holds && slices.Contains(switchNames(), name) {
					t.Errorf("trouble gave a wrong answer to %s: %+v", name, f)
				}
			}
		})
	}
}
