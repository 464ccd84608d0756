// Package doctor owns the checks of `skein doctor`. An Examiner gathers Evidence
// from every server and from Linode, and Diagnose judges it without any I/O.
// Each server asks Linode itself, and not through the leader's loop: each has
// its own token, and the answers are wanted most when there is no leader.
//
// To add a check of the cluster, of each server or of each fleet, or a scope that
// the token needs, add a function to the matching list below. One that should also
// stop an apply belongs in package preflight, all of whose findings appear here.
// A check that lacks its facts reports unknown.
package doctor

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/skein-fleet/skein/controld/internal/agents/boot"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/linode/preflight"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

var (
	clusterChecks = []func(*preflight.Report, Evidence){quorum, freeze, account, settings, clocks, samePackages, backups, rotation}
	// serverChecks run for each server that answered.
	serverChecks = []func(*preflight.Report, Evidence, Server){token, linodeClock, packages, endpoints}
	wantChecks   = []func(*preflight.Report, Evidence, Want){description, userData, defaultFirewall}
	scopeNeeds   = []func(Evidence) []preflight.Scope{instanceScopes, slotScopes}
)

// Evidence is everything that the checks look at.
type Evidence struct {
	Now    time.Time
	Quorum bool
	// State is the cluster's, as it would be after applying the user's file.
	State   state.Reader
	Servers []Server
	Wants   []Want
	preflight.Facts
}

// Want is a kind of instance that a fleet or a class describes.
type Want struct {
	v1.Ref
	Value           *v1.Linode
	UserDataWarning string
	UserDataErr     error
}

// Server is one server's answer.
type Server struct {
	Name string
	// Err is why there is no Report.
	Err error
	Report
	// Its clock is ahead of the examining server's by something between these.
	AheadAtLeast, AheadAtMost time.Duration
}

// Report is what a server says of itself.
type Report struct {
	// Settings are those that should be the same on every server.
	Settings      map[string]string `json:"settings"`
	Packages      []boot.Package    `json:"packages"`
	PackageFolder string            `json:"packageFolder"`
	Endpoints     []Endpoint        `json:"endpoints"`
	// Simulated is true if its Linode is on its own computer, as in the sandbox.
	Simulated   bool                      `json:"simulated"`
	Token       cloud.Seen[cloud.Token]   `json:"token"`
	LinodeAhead cloud.Seen[time.Duration] `json:"linodeAhead"`
}

// Endpoint is a host that new instances are told to call.
type Endpoint struct {
	Setting string `json:"setting"`
	Host    string `json:"host"`
	// Address is zero if the server cannot resolve the host.
	Address netip.Addr `json:"address"`
}

var worstFirst = []v1.FindingResult{v1.FindingFailed, v1.FindingWarning, v1.FindingUnknown, v1.FindingPassed}

// Diagnose runs every check. What is found of several subjects is said once.
func Diagnose(e Evidence) v1.Checkup {
	var all []v1.Finding
	places := map[[2]string]int{}
	about := func(subject string, check func(*preflight.Report)) {
		var r preflight.Report
		check(&r)
		for _, f := range r.Findings {
			key := [2]string{f.Check, f.Message}
			i, said := places[key]
			if !said {
				i, places[key], all = len(all), len(all), append(all, f.Finding)
			}
			if subject != "" && !slices.Contains(all[i].Subjects, subject) {
				all[i].Subjects = append(all[i].Subjects, subject)
			}
		}
	}
	for _, check := range clusterChecks {
		about("", func(r *preflight.Report) { check(r, e) })
	}
	for _, s := range e.Servers {
		about(s.Name, func(r *preflight.Report) {
			if s.Err != nil {
				unanswered(r, s)
				return
			}
			for _, check := range serverChecks {
				check(r, e, s)
			}
		})
	}
	for _, w := range e.Wants {
		for _, check := range wantChecks {
			about(w.String(), func(r *preflight.Report) { check(r, e, w) })
		}
	}
	slices.SortStableFunc(all, func(a, b v1.Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(worstFirst, a.Result), slices.Index(worstFirst, b.Result)), cmp.Compare(a.Check, b.Check))
	})
	return v1.Checkup{Findings: all}
}
