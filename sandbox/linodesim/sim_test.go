package linodesim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const instances = "/v4/linode/instances"

type answer struct {
	code    int // zero if the connection was dropped
	header  http.Header
	ID      int
	Status  string
	Results int
	Data    []struct{ Label string }
	Errors  []struct{ Field, Reason string }
}

// call sends a request with the default token; headers are name, value pairs.
func call(s *Sim, method, path, body string, headers ...string) (a answer) {
	defer func() {
		if p := recover(); p != nil && p != any(http.ErrAbortHandler) {
			panic(p)
		}
	}()
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Authorization", "Bearer "+DefaultToken)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	_ = json.Unmarshal(w.Body.Bytes(), &a)
	a.code, a.header = w.Code, w.Header()
	return a
}

func create(s *Sim, label string, more ...string) answer {
	fields := append([]string{`"region":"us-ord","type":"g6-nanode-1","image":"linode/debian12","authorized_users":["ops"],"interface_generation":"legacy_config"`}, more...)
	return call(s, "POST", instances, fmt.Sprintf(`{"label":%q,%s}`, label, strings.Join(fields, ",")))
}

func path(id int) string { return fmt.Sprintf("%s/%d", instances, id) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestCreateRefusesWhatLinodeWould(t *testing.T) {
	s := New(Options{})
	create(s, "taken")
	for _, label := range []string{"ab", "1ab", "ab-", "a--b", "a b", strings.Repeat("a", 65), "taken"} {
		expect(t, label, create(s, label).code, 400)
	}
	for _, field := range []string{
		`"tags":["ab"]`, `"type":"huge"`, `"image":"linode/none"`, `"root_pass":"short"`, `"authorized_users":[]`,
		`"authorized_keys":["key"]`, `"authorized_keys":["ssh-ed25519 AAAA ops\n"]`, `"type":"g7-premium-2","region":"us-east"`,
		`"misspelt":1`, `"firewall_id":1`, `"placement_group":{"id":1}`,
		`"metadata":{"user_data":"` + strings.Repeat("AAAA", 5462) + `"}`,
		`"metadata":{"user_data":"AAAA"},"image":"` + ImageWithoutCloudInit + `"`,
	} {
		expect(t, fmt.Sprintf("%.40s", field), create(s, "web", field).code, 400)
	}
	expect(t, "instances", len(s.Instances()), 1)
	expect(t, "unknown token", call(s, "GET", instances, "", "Authorization", "Bearer other").code, 401)
}

func TestANewAccountWantsAnInterfaceAndAWordOnItsFirewall(t *testing.T) {
	s := New(Options{})
	for i, c := range []struct {
		network         string
		defaultFirewall bool
		code, firewall  int
	}{
		{`"interface_generation":""`, true, 400, 0},
		{`"interface_generation":"","interfaces":[{"public":{}}]`, false, 400, 0},
		{`"interface_generation":"","interfaces":[{"public":{},"firewall_id":null}]`, false, 400, 0},
		{`"interface_generation":"","interfaces":[{"public":{},"firewall_id":null}]`, true, 200, DefaultFirewallID},
		{`"interface_generation":"","interfaces":[{"public":{},"firewall_id":-1}],"private_ip":true`, true, 200, 0},
		{`"interface_generation":"legacy_config"`, true, 200, DefaultFirewallID},
		{`"firewall_id":-1`, true, 200, 0},
	} {
		s.Configure(func(o *Options) { o.DefaultFirewall = c.defaultFirewall })
		made := create(s, fmt.Sprint("web", i), c.network)
		in, _ := s.Instance(made.ID)
		expect(t, c.network, fmt.Sprint(made.code, in.FirewallID, in.PrivateIP), fmt.Sprint(c.code, c.firewall, ""))
	}
}

func TestFiltersSelectAndOrder(t *testing.T) {
	s := New(Options{})
	s.AddInstance(Instance{Label: "aaa", Tags: []string{"Blue"}})
	middle := s.AddInstance(Instance{Label: "bbb", Tags: []string{"blue-2"}, Region: "us-iad"})
	s.AddInstance(Instance{Label: "ccc"})
	for filter, want := range map[string]string{
		`{"tags":"blue"}`: "[{aaa}]",
		`{"tags":{"+contains":"blu"},"label":"bbb"}`:    "[{bbb}]",
		`{"+or":[{"label":"ccc"},{"region":"us-iad"}]}`: "[{bbb} {ccc}]",
		`{"+order_by":"label","+order":"desc"}`:         "[{ccc} {bbb} {aaa}]",
		fmt.Sprintf(`{"id":{"+gt":%d}}`, middle.ID):     "[{ccc}]",
	} {
		expect(t, filter, fmt.Sprint(call(s, "GET", instances, "", "X-Filter", filter).Data), want)
	}
	for _, filter := range []string{`{"status":"running"}`, `{"id":{"+like":1}}`, `label=aaa`} {
		expect(t, filter, call(s, "GET", instances, "", "X-Filter", filter).code, 400)
	}
	expect(t, "oversize page", call(s, "GET", instances+"?page_size=501", "").code, 400)
}

type recorder struct {
	sync.Mutex
	events []string
}

func (r *recorder) note(event string) {
	r.Lock()
	defer r.Unlock()
	r.events = append(r.events, event)
}

func (r *recorder) Boot(in Instance) {
	time.Sleep(time.Hour) // a Stop must wait its turn
	r.note("boot " + in.UserData)
}
func (r *recorder) Stop(in Instance)                   { r.note("stop " + in.Status) }
func (r *recorder) SetNodes(_ BalancerPort, ns []Node) { r.note(fmt.Sprint("nodes ", len(ns))) }

func TestInstanceLivesThroughItsStatuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &recorder{}
		s := New(Options{BootTime: time.Minute, DeleteTime: 40 * time.Second, Backend: backend})
		s.AddBalancer(BalancerPort{1, 2}, "us-ord")
		id := create(s, "web", `"private_ip":true,"metadata":{"user_data":"aGk="}`).ID
		statusThenWait := func(want string) {
			expect(t, "status", call(s, "GET", path(id), "").Status, want)
			time.Sleep(31 * time.Second)
		}
		statusThenWait(StatusProvisioning)
		statusThenWait(StatusBooting)
		statusThenWait(StatusRunning)
		call(s, "POST", "/v4/nodebalancers/1/configs/2/nodes", `{"label":"web","address":"192.168.128.1:80"}`)
		call(s, "DELETE", path(id), "")
		call(s, "DELETE", path(id), "")
		statusThenWait(StatusDeleting)
		create(s, "next", `"booted":false`)
		statusThenWait(StatusDeleting)
		expect(t, "afterwards", call(s, "GET", path(id), "").code, 404)
		s.Close()
		expect(t, "backend", strings.Join(backend.events, ", "), "nodes 1, boot hi, stop deleting")
		expect(t, "deletes", len(s.Ledger().Deletes), 1)
		expect(t, "peak", s.Ledger().Peak, 2)
	})
}

func TestRateLimitKeepsToItsHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{Limits: LinodeLimits()})
		for i := range 20 {
			expect(t, "remaining", create(s, fmt.Sprint("web", i)).header.Get("X-RateLimit-Remaining"), fmt.Sprint(19-i))
		}
		refused := create(s, "extra")
		expect(t, "over the limit", refused.code, 429)
		expect(t, "reset", refused.header.Get("X-RateLimit-Reset"), fmt.Sprint(time.Now().Unix()+15))
		expect(t, "another class", call(s, "GET", instances, "").code, 200)
		time.Sleep(15 * time.Second)
		expect(t, "next window", create(s, "extra").code, 200)
		expect(t, "counted", s.Ledger().RateLimited, 1)
	})
}

func TestFaultStrikesOnlyTheCallsItNames(t *testing.T) {
	s := New(Options{})
	s.Inject(Fault{Kind: NoCapacity, Region: "us-iad"})
	s.Inject(Fault{Kind: Busy, Op: OpCreate, Lie: true, Skip: 1, Hit: 2, OutOf: 3, Count: 3})
	end := s.Inject(Fault{Kind: BadGateway, Op: OpList, Page: 2})
	expect(t, "full region", create(s, "far", `"region":"us-iad"`).code, 403)
	for i, want := range []int{200, 400, 400, 200, 400, 200} {
		expect(t, fmt.Sprint("create ", i), create(s, fmt.Sprint("web", i)).code, want)
	}
	expect(t, "made", call(s, "GET", instances, "").Results, 6)
	expect(t, "page 2", call(s, "GET", instances+"?page=2", "").code, 502)
	end()
	expect(t, "page 2 again", call(s, "GET", instances+"?page=2", "").code, 200)
}

func TestLateAndHeldCreatesLandAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{})
		s.Inject(Fault{Kind: Late, Delay: time.Minute, Count: 1})
		expect(t, "late create", create(s, "late").code, 0)
		for made, moment := range []Moment{BeforeEffect, AfterEffect} {
			hold := s.Hold(OpCreate, moment)
			go create(s, fmt.Sprint("held", made))
			<-hold.Arrived()
			expect(t, "while held", len(s.Instances()), 2*made)
			hold.Release()
			synctest.Wait()
		}
		time.Sleep(2 * time.Minute)
		expect(t, "in the end", len(s.Instances()), 3)
	})
}

func TestFlippedSwitchesChangeTheAnswers(t *testing.T) {
	for name, switches := range BothAnswers() {
		synctest.Test(t, func(t *testing.T) {
			s, flipped := New(Options{Switches: switches}), name == "flipped"
			id := create(s, "web", `"tags":["blue-2"]`).ID
			expect(t, "unlisted at first", call(s, "GET", instances, "").Results == 0, flipped)
			expect(t, "case collides", create(s, "WEB").code == 400, flipped)
			time.Sleep(time.Second)
			expect(t, "loose tag", call(s, "GET", instances, "", "X-Filter", `{"tags":"blue"}`).Results == 1, flipped)
			call(s, "DELETE", path(id), "")
			expect(t, "still visible", call(s, "GET", path(id), "").code == 200, flipped)
			time.Sleep(400 * time.Millisecond)
			expect(t, "label lingers", create(s, "web").code == 400, flipped)
			s.Close()
		})
	}
}

func BenchmarkPageOfTenThousand(b *testing.B) {
	s := New(Options{})
	for range 10000 {
		s.AddInstance(Instance{Tags: []string{"fleet"}})
	}
	r := httptest.NewRequest(http.MethodGet, instances+"?page=7&page_size=500", nil)
	r.Header.Set("Authorization", "Bearer "+DefaultToken)
	r.Header.Set("X-Filter", `{"tags":"fleet","+order_by":"id"}`)
	for b.Loop() {
		s.ServeHTTP(httptest.NewRecorder(), r)
	}
}
