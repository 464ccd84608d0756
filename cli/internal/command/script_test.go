package command

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/pkg/client"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"skein": func() { os.Exit(Main()) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("SKEIN_CONFIG", filepath.Join(env.WorkDir, "config"))
			// The race detector would otherwise idle for a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"serve": serve},
	})
}

// serve writes a config for a server that answers each path from the script's
// file api/LAST-SEGMENT.yaml. With "stopped", the server is already down.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	dir := ts.MkAbs("api")
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			return
		}
		name := filepath.Base(r.URL.Path)
		data, err := os.ReadFile(filepath.Join(dir, r.Method+"-"+name+".yaml"))
		if err != nil {
			data, err = os.ReadFile(filepath.Join(dir, name+".yaml"))
		}
		switch {
		case err == nil:
			data, _ = yaml.YAMLToJSON(data)
			fmt.Fprintf(w, "%s", data)
		case strings.HasPrefix(r.URL.Path, "/apis/") && strings.Count(r.URL.Path, "/") == 4:
			fmt.Fprint(w, `{"items":[]}`)
		default:
			w.WriteHeader(http.StatusNotFound)
			fmt.Fprintf(w, `{"status":"Failure","reason":"NotFound","message":"%s not found"}`, name)
		}
	}))
	ts.Defer(s.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
	config := client.Config{Server: s.URL, CA: ca, Token: "token", ServerName: "example.com"}
	ts.Check(os.WriteFile(ts.MkAbs("config"), config.Marshal(), 0o600))
	ts.Setenv("ADDRESS", s.Listener.Addr().String())
	if len(args) > 0 && args[0] == "stopped" {
		s.Close()
	}
}
