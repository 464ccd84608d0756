package control

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/certs"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/sandbox/rig"
	"github.com/skein-fleet/skein/test/harness"
)

// reveals looks for a value as it is, in hex, and in base64 at any offset.
func reveals(data []byte, value string) bool {
	forms := []string{value, hex.EncodeToString([]byte(value))}
	for offset := range 3 {
		part := value[offset:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(part[:len(part)/3*3])))
	}
	for _, form := range forms {
		if bytes.Contains(data, []byte(form)) {
			return true
		}
	}
	return false
}

func TestNoSecretIsReadableOnDiskInABackupOrInALog(t *testing.T) {
	c := start(t, harness.Options{Servers: 2})
	m := c.settle(1)[0]
	c.Must(equal("the machine's copy", string(c.read(filepath.Join(c.Dir, "password"))), password))
	agentToken, err := certs.ParseToken([]byte(rig.JoinLine(c.AgentOf(m).Instance.UserData)), certs.RoleAgent)
	c.Must(err)
	serverToken, err := certs.ParseToken([]byte(c.skein("cluster token")), certs.RoleServer)
	c.Must(err)
	config, err := client.LoadConfig(c.AdminConfig)
	c.Must(err)
	secrets := map[string]string{
		"the Secret": password, "user data": userData, "a machine's join secret": agentToken.Secret, "a server's join secret": serverToken.Secret,
		"the admin's token": strings.TrimPrefix(config.Token, "admin~"), "the Linode token": strings.TrimSpace(string(c.read(c.TokenFile))),
		// Every P-256 private key holds this in DER form.
		"a private key": "\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\xa1\x44",
	}
	c.skein("cluster snapshot backup.snap")
	c.WriteFile("events", c.skein("events -o json"))
	c.StopServers(c.Servers()...)

	files := []string{filepath.Join(c.WorkDir, "backup.snap"), filepath.Join(c.WorkDir, "events"), c.AgentOf(m).Log}
	for _, s := range c.Servers() {
		files = append(files, s.Log)
		c.Must(filepath.WalkDir(s.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files = append(files, path)
			}
			return err
		}))
		for _, path := range []string{s.DataDir, filepath.Join(s.DataDir, "cluster.key"), files[0], c.AdminConfig} {
			info, err := os.Stat(path)
			c.Must(err)
			c.Must(equal("others' access to "+path, info.Mode()&0o077, 0))
		}
	}
	c.Must(mentions(strings.Join(files, " "), "raft.db", "state.bin", "identity"))
	for _, path := range files {
		for name, value := range secrets {
			if reveals(c.read(path), value) {
				t.Errorf("%s is readable in %s", name, path)
			}
		}
	}
}

func TestNobodyReadsASecretBackAndAViewerReadsNoUserData(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(1)
	c.Apply(strings.Replace(c.web(1), userData, userData+" again", 1) + fmt.Sprintf(`---
apiVersion: skein.dev/v1
kind: MachineClass
metadata: {name: small}
spec: {providerSpec: {value: {type: g6-nanode-1, image: linode/debian12, userData: "#!/bin/sh\n%s", regions: {us-ord: {userData: "#!/bin/sh\n%[1]s"}}}}}
`, userData))
	paths := []string{"machinedeployments/web", "machinedeployments/web/revisions", "secrets?watch=true&timeoutSeconds=1", "machinesets?watch=true&timeoutSeconds=1"}
	for _, resource := range v1.Resources() {
		paths = append(paths, resource.Plural)
	}
	everything := func(who *caller) (all []byte) {
		for _, path := range paths {
			got := who.send(c.Servers()[0].APIAddress(), "GET "+objects+"/"+path, "")
			c.Must(got.is(200))
			all = append(all, got.body...)
		}
		return all
	}
	ofAdmin, ofViewer := everything(c.admin()), everything(c.user(c.addUser("reader", v1.RoleViewer), c.address(200)))
	c.Must(equal("an admin reads user data", reveals(ofAdmin, userData), true))
	c.Must(equal("an admin reads the Secret", reveals(ofAdmin, password), false))
	c.Must(equal("a viewer reads either", reveals(ofViewer, userData) || reveals(ofViewer, password), false))
}

func TestTheLinodeTokenCanComeFromASystemdCredential(t *testing.T) {
	c := start(t, harness.Options{})
	s := c.Servers()[0]
	c.StopServers(s)
	c.WriteFile("credentials/linode-token", string(c.read(c.TokenFile)))
	c.Must(os.Remove(c.TokenFile))
	c.expect(c.controld(s, "run"), 1, "cannot read the Linode token")

	run := c.Command(c.Context(), rig.Controld, "run", "--config", s.ConfigFile)
	run.Env = append(run.Env, "CREDENTIALS_DIRECTORY="+filepath.Join(c.WorkDir, "credentials"))
	c.Must(run.Start())
	defer func() { _, _ = run.Process.Kill(), run.Wait() }()
	c.shows("cluster strays", "No strays")
}
