package daemon

import (
	"encoding/base64"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/pkg/api/host"
)

const appPort = 18080

// beTheApp answers with the variable that the path names.
func beTheApp() {
	panic(http.ListenAndServe(net.JoinHostPort(os.Getenv("SKEIN_ADDRESS"), os.Getenv("PORT")), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, os.Getenv(r.URL.Path[1:]))
	})))
}

// newAppRig runs a confined agent on an address of its own.
func newAppRig(t *testing.T) *rig {
	r := newRig(t)
	r.options.Confine = r.options.StateDir
	r.options.Bind = net.IPv4(127, byte(1+rand.N(250)), byte(rand.N(250)), byte(1+rand.N(250)))
	r.run()
	return r
}

// program runs a script, in which $HERE is the state folder, and then serves.
func (r *rig) program(version, script string) *host.App {
	digest := r.Serve(map[string]string{"run": "#!/bin/sh\nHERE=$SKEIN_STATE_DIR\n" + script + "\nBE_THE_APP=1 exec \"$SELF\"", "version": version})
	self, err := os.Executable()
	must(r.t, err)
	return &host.App{Bundle: "shop", Digest: digest, Command: []string{"./run"}, Port: appPort, Health: "/VERSION", Env: map[string]string{"SELF": self, "VERSION": version}}
}

func deploy(o *orders, revision string, app *host.App) {
	o.Revision, o.App, o.Fetch = revision, app, []agentproto.Artifact{{Digest: app.Digest}}
}

func (r *rig) appAddress() string {
	return net.JoinHostPort(r.options.Bind.String(), strconv.Itoa(appPort))
}

// variable asks the application, and is empty if that does not answer.
func (r *rig) variable(name string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + r.appAddress() + "/" + name)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	value, _ := io.ReadAll(response.Body)
	return string(value)
}

func (r *rig) wantVariable(name, want string) {
	r.t.Helper()
	if got := r.variable(name); got != want {
		r.t.Errorf("the application's %s is %q, want %q", name, got, want)
	}
}

func (r *rig) awaitServing(revision string) report {
	r.t.Helper()
	return r.AwaitReport("ready at "+revision, func(got report) bool { return got.Ready && got.Revision == revision })
}

func (r *rig) awaitAppFailure(revision, part string) report {
	r.t.Helper()
	got := r.AwaitReport("the failure "+part, func(got report) bool {
		return got.Revision == revision && got.AppFailure != nil && got.AppFailure.Revision == revision && strings.Contains(got.AppFailure.Message, part)
	})
	if got.Ready {
		r.t.Errorf("it is ready, though %s", got.AppFailure.Message)
	}
	return got
}

func (r *rig) awaitLogs(logs agentproto.Logs) (text string) {
	r.t.Helper()
	read := r.Logs(logs)
	r.Await("the logs to end", func(s shared) (done bool) {
		text, done = read(s)
		return done
	})
	return text
}

// filesWith returns the files of the state folder that hold a value, as it is or as JSON has bytes.
func (r *rig) filesWith(value string) (names []string) {
	_ = fs.WalkDir(os.DirFS(r.options.StateDir), ".", func(name string, _ fs.DirEntry, _ error) error {
		if content := r.read(name); strings.Contains(content, value) || strings.Contains(content, base64.StdEncoding.EncodeToString([]byte(value))) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func TestAReleaseStopsTheAppAfterTheDrainAndStartsTheNextAtTheResume(t *testing.T) {
	r := newAppRig(t)
	first, second := r.program("1", ""), r.program("2", `echo start >>$HERE/order`)
	r.Order(func(o *orders) { deploy(o, "v1", first); o.HoldApp = true })
	if got := r.AwaitReport("the fetch", func(got report) bool { return len(got.Fetched) == 1 }); got.Ready || r.variable("VERSION") != "" {
		t.Fatal("it started while it was held")
	}
	r.Order(func(o *orders) { o.HoldApp = false })
	r.awaitServing("v1")

	r.Order(func(o *orders) {
		deploy(o, "v2", second)
		o.HoldApp, o.Drain = true, steps("d", "touch draining; "+until("go"))
	})
	r.Await("the step", func(s shared) bool {
		return s.Report.Drain != nil && len(s.Report.Fetched) == 1 && s.Report.Fetched[0].Digest == second.Digest
	})
	r.wantVariable("VERSION", "1")
	r.touch("go")
	r.awaitDrained("d")
	r.wantVariable("VERSION", "")

	r.Order(func(o *orders) { o.HoldApp = false })
	r.restart()
	r.AwaitBeats(2)
	if got := r.AwaitReport("a report", func(report) bool { return true }); got.Revision != "v1" || got.Ready || r.variable("VERSION") != "" {
		t.Fatalf("before the resume it reports %+v", got)
	}

	r.Order(func(o *orders) { o.Drain, o.Resume = nil, steps("r", "echo resume >>order") })
	got := r.AwaitReport("the resume", func(got report) bool { return got.Resume != nil && got.Resume.Done })
	if got.Revision != "v2" {
		t.Errorf("the resume is done at revision %s", got.Revision)
	}
	r.awaitServing("v2")
	r.wantVariable("VERSION", "2")
	r.wantFile("order", "start\nresume\n")
	r.Await("the first program to go", func(shared) bool { return r.read("programs/"+first.Digest[len("sha256:"):]+"/version") == "" })

	r.Order(func(o *orders) { o.Revision, o.App, o.Fetch, o.Resume = "none", nil, nil, nil })
	r.awaitServing("none")
	r.wantVariable("VERSION", "")
	r.wantFile("app/stopped", "")
}

func TestAnAppIsStartingUntilItListens(t *testing.T) {
	r := newAppRig(t)
	slow := r.program("1", until("$HERE/go"))
	r.Order(func(o *orders) { deploy(o, "v1", slow) })
	r.AwaitReport("the start", func(got report) bool { return got.AppStarting && got.Revision == "v1" && !got.Ready })
	r.touch("go")
	if got := r.AwaitReport("the start to end", func(got report) bool { return !got.AppStarting }); !got.Ready {
		t.Errorf("between starting and ready it says: %s", got.NotReady)
	}
}

func TestAnAppThatIsAheadOfItsOrdersServesUntilItsTurn(t *testing.T) {
	r := newAppRig(t)
	older, newer := r.program("1", ""), r.program("2", "")
	r.Order(func(o *orders) { deploy(o, "v2", newer); o.KeepApp = true })
	if r.awaitServing("v2").AppKept {
		t.Error("it is as ordered, and is said to be kept")
	}
	for _, restored := range []func(*orders){
		func(o *orders) { o.Revision, o.App, o.Fetch = "none", nil, nil },
		func(o *orders) { deploy(o, "v1", older) },
	} {
		r.Order(restored)
		r.restart()
		r.AwaitBeats(2)
		if !r.awaitServing("v2").AppKept {
			t.Error("it does not say that it is kept")
		}
		r.wantVariable("VERSION", "2")
	}

	r.Order(func(o *orders) { o.KeepApp, o.Drain = false, steps("d") })
	r.awaitDrained("d")
	r.Order(func(o *orders) { o.Drain, o.Resume = nil, steps("r") })
	if r.awaitServing("v1").AppKept {
		t.Error("it has had its turn, and is said to be kept")
	}
	r.wantVariable("VERSION", "1")
}

func TestAnAppGetsItsValuesAsTheyAreAndShowsNoSecret(t *testing.T) {
	const awkward, password = "a%n $HOME \"b\" 'c' \\d\nsecond line\xff\xfe", "hunter2-hunter2"
	r := newAppRig(t)
	app := r.program("1", `echo "the password is $PASSWORD"; printf %s "$1" >$HERE/data/argument`)
	app.Command, app.Mounts = append(app.Command, "%i $PORT \"\n"), []string{r.path("data")}
	r.Order(func(o *orders) {
		deploy(o, "v1", app)
		o.Variables = agentproto.Variables{"AWKWARD": []byte(awkward), "PASSWORD": []byte(password), "VERSION": []byte("hidden"), "PORT": []byte("1")}
	})
	r.awaitServing("v1")
	for name, want := range map[string]string{"AWKWARD": awkward, "VERSION": "1", "SKEIN_MACHINE": "web-1"} {
		r.wantVariable(name, want)
	}
	r.wantFile("data/argument", "%i $PORT \"\n")

	// It comes back with no server, and its output is still masked.
	r.stop()
	r.wantVariable("VERSION", "")
	r.Set(func(s *shared) { s.Refuse = http.StatusServiceUnavailable })
	r.run()
	r.Await("the application", func(shared) bool { return r.variable("AWKWARD") == awkward })
	links := r.Get().Links
	r.Set(func(s *shared) { s.Refuse = 0 })
	r.Await("a link", func(s shared) bool { return s.Links > links && s.Report != nil })
	if logs := r.awaitLogs(agentproto.Logs{App: true}); logs != strings.Repeat("the password is [secret]\n", 2) {
		t.Errorf("its output is %q", logs)
	}
	if names := r.filesWith(password); !slices.Equal(names, []string{"app/started"}) {
		t.Errorf("the password is in %v", names)
	}

	r.Order(func(o *orders) { o.HoldApp, o.WipeSecrets, o.Drain = true, true, steps("d") })
	r.awaitDrained("d")
	if names := r.filesWith(password); len(names) > 0 {
		t.Errorf("after the wipe the password is in %v", names)
	}
}

func TestAnExitFaltersAndACrashLoopFailsUntilTheAppStaysUp(t *testing.T) {
	r := newAppRig(t)
	app := r.program("1", `echo $$ >$HERE/pid; if [ -e $HERE/broken ]; then echo "no database at $DSN, try $$"; exit 3; fi`)
	r.Order(func(o *orders) {
		deploy(o, "v1", app)
		o.Variables = agentproto.Variables{"DSN": []byte("postgres://me:pw@db")}
	})
	r.awaitServing("v1")
	kill := func() {
		pid, err := strconv.Atoi(strings.TrimSpace(r.read("pid")))
		must(t, err)
		must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	kill()
	if got := r.AwaitReport("a falter", func(got report) bool { return got.Faltering == host.AppCheck }); !got.Ready {
		t.Errorf("one exit made it unready: %s", got.NotReady)
	}
	r.Await("the restart", func(shared) bool { return r.variable("VERSION") == "1" })

	r.touch("broken")
	kill()
	failure := r.awaitAppFailure("v1", "status 3; its last lines: no database at [secret]").AppFailure
	pid := r.read("pid")
	r.Await("another try", func(shared) bool { return r.read("pid") != pid })
	r.AwaitBeats(1)
	if now := r.Get().Report.AppFailure; !failure.Crashing || now == nil || *now != *failure {
		t.Errorf("the failure was %+v, and is %+v", failure, now)
	}
	must(t, os.Remove(r.path("broken")))
	r.AwaitReport("the recovery", func(got report) bool { return got.Ready && got.AppFailure == nil })
}

func TestAnAppThatCannotStartNamesTheCause(t *testing.T) {
	r := newAppRig(t)
	good := r.program("1", "")
	outside := filepath.Join(t.TempDir(), "data")
	other, err := net.Listen("tcp", r.appAddress())
	must(t, err)
	defer other.Close()
	for i, c := range []struct {
		change func(*host.App)
		want   string
	}{
		{func(a *host.App) { a.Command = []string{"./missing"} }, "./missing does not exist"},
		{func(a *host.App) { a.Command = []string{"run"} }, "write ./run"},
		{func(a *host.App) { a.Command = []string{r.options.JoinFile} }, "set its run bit"},
		{func(a *host.App) { a.Command = []string{"./version"} }, "./version is not a program"},
		{func(a *host.App) { a.Mounts = []string{outside} }, "mount " + outside + ": the sandbox refuses"},
		{func(a *host.App) { a.Digest = "sha256:" + strings.Repeat("0", 64) }, "cannot fetch"},
		{func(a *host.App) { a.Command, a.Health = []string{"sleep", "60"}, "" }, "port 18080 is taken by daemon.test"},
	} {
		app, revision := *good, strconv.Itoa(i)
		if c.change(&app); !strings.Contains(c.want, "taken") {
			app.Port, app.Health = 0, ""
		}
		r.Order(func(o *orders) { deploy(o, revision, &app) })
		if got := r.awaitAppFailure(revision, c.want); got.AppFailure.Crashing {
			t.Errorf("%s counts as a crash", got.AppFailure.Message)
		}
	}
	image := &host.App{Image: "registry.test/shop:1", Digest: "sha256:" + strings.Repeat("1", 64)}
	r.Order(func(o *orders) { deploy(o, "image", image); o.Fetch[0].Repository = "registry.test/shop" })
	r.awaitAppFailure("image", "the sandbox runs no containers")
	if _, err := os.Stat(outside); err == nil {
		t.Error("it made a folder outside its own")
	}
	for _, got := range r.Get().Reports {
		if got.Ready && got.Revision != "r1" {
			t.Errorf("it was ready at revision %s", got.Revision)
		}
	}
}

func TestAnAppWaitsForItsConfigurationAndIsKilledAfterItsStopTimeout(t *testing.T) {
	r := newAppRig(t)
	app := r.program("1", `cat $HERE/setting >$HERE/seen; trap 'echo asked >$HERE/term' TERM; sleep 60 & echo $! >$HERE/pid; while :; do sleep 0.05; done`)
	app.Port, app.Health, app.StopTimeout = 0, "", host.Duration(300*time.Millisecond)
	code := r.code("exit 0", until("go")+"echo set >setting")
	r.Order(func(o *orders) { deploy(o, "v1", app); o.Config = &agentproto.Config{ID: "c", Code: code} })
	r.AwaitReport("the fetch", func(got report) bool { return len(got.Fetched) == 1 })
	r.touch("go")
	r.awaitServing("v1")
	r.wantFile("seen", "set\n")

	r.Order(func(o *orders) { o.Drain = steps("d") })
	r.awaitDrained("d")
	r.wantFile("term", "asked\n")
	r.wantEnded("pid")
}

// wantEnded expects that the process whose id is in a file no longer runs.
func (r *rig) wantEnded(name string) {
	r.t.Helper()
	if line, _ := os.ReadFile("/proc/" + strings.TrimSpace(r.read(name)) + "/cmdline"); len(line) > 0 {
		r.t.Errorf("%q is still running", line)
	}
}
