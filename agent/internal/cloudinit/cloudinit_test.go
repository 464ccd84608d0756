package cloudinit

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func machine(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func status(init, final string) string {
	return fmt.Sprintf(`{"v1": {"datasource": "x", "stage": null, "init": {"start": 1, "finished": 2, %s}, "modules-final": {"start": 3, %s}}}`, init, final)
}

func TestOnlyWhatTheUserAskedForFailsABoot(t *testing.T) {
	const sound, ended = `"errors": []`, `"finished": 4, `
	for name, test := range map[string]struct{ init, final, want string }{
		"a warning":            {sound, ended + `"errors": [], "recoverable_errors": {"WARNING": ["Invalid cloud-config"], "DEPRECATED": ["old"]}`, "<nil>"},
		"the image's own":      {`"errors": ["('growpart', ValueError('x'))", "Unknown network config version: None"]`, ended + `"errors": ["('scripts_vendor', RuntimeError('x'))"]`, "<nil>"},
		"a script, old":        {sound, ended + `"errors": ["('scripts-user', RuntimeError('Runparts: 1 failures'))"]`, "&{scripts_user}"},
		"a script, new":        {sound, ended + `"errors": ["('scripts_user', RuntimeError('Runparts: 1 failures'))"]`, "&{scripts_user}"},
		"a package":            {sound, ended + `"errors": ["('package-update-upgrade-install', ProcessExecutionError(\"a\nb\"))"]`, "&{package_update_upgrade_install}"},
		"an early module":      {`"errors": ["('bootcmd', ProcessExecutionError('x'))"]`, ended + sound, "&{bootcmd}"},
		"cloud-init died, old": {sound, `"finished": null, ` + sound, "&{}"},
		"cloud-init died, new": {sound, ended + `"errors": ["sys.exit(1) called"]`, "&{}"},
	} {
		root := machine(t, map[string]string{statusFile: status(test.init, test.final), configFile: "#cloud-config\npackages: [x]\nbootcmd: [x]\n"})
		if got := fmt.Sprint(Judge(root)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestASharedScriptsFolderCountsOnlyIfTheUserDataUsesIt(t *testing.T) {
	parts := func(kind, headers, body string) string {
		return "Content-Type: multipart/mixed; boundary=\"==1==\"\nMIME-Version: 1.0\nNumber-Attachments: 2\n\n" +
			"--==1==\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n\n" +
			"--==1==\nContent-Type: " + kind + "; charset=\"utf-8\"\n" + headers + "\n" + body + "\n--==1==--\n"
	}
	skeins := func(name string) string {
		script, err := os.ReadFile("../../../controld/internal/agents/boot/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return parts("text/x-shellscript", "", string(script))
	}
	const writes = "write_files: [{path: /var/lib/cloud/scripts/per-boot/mine}]\n"
	copies := base64.StdEncoding.EncodeToString([]byte("#!/bin/sh\ncp /mine /var/lib/cloud/scripts/per-boot/\n"))
	for name, test := range map[string]struct {
		module, parts, config string
		counts                bool
	}{
		"the image's, per boot":     {"scripts_per_boot", parts("text/x-shellscript", "", "#!/bin/sh"), "runcmd: [x]\n", false},
		"the image's, per instance": {"scripts-per-instance", "", "", false},
		"the image's, once":         {"scripts_per_once", "", "", false},
		"Skein's own script":        {"scripts_per_boot", skeins("boot.sh.tmpl"), "", false},
		"Skein's own hook":          {"scripts_per_boot", skeins("hook.sh.tmpl"), "", false},
		"a part, per boot":          {"scripts-per-boot", parts("text/x-shellscript-per-boot", "", "#!/bin/sh"), "", true},
		"a part, per instance":      {"scripts_per_instance", parts("text/x-shellscript-per-instance", "", "#!/bin/sh"), "", true},
		"a part, once":              {"scripts_per_once", parts("text/x-shellscript-per-once", "", "#!/bin/sh"), "", true},
		"a part for another folder": {"scripts_per_once", parts("text/x-shellscript-per-boot", "", "#!/bin/sh"), "", false},
		"a written file":            {"scripts_per_boot", "", writes, true},
		"a file in another folder":  {"scripts_per_instance", "", writes, false},
		"a script that copies one":  {"scripts_per_boot", parts("text/cloud-boothook", "Content-Transfer-Encoding: base64\n", copies), "", true},
	} {
		failed := fmt.Sprintf(`"finished": 4, "errors": ["('%s', RuntimeError('Runparts: 1 failures'))"]`, test.module)
		root := machine(t, map[string]string{statusFile: status(`"errors": []`, failed), partsFile: test.parts, configFile: test.config})
		if got := Judge(root); (got != nil) != test.counts {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestADescriptionKeepsTheEndOfWhatTheScriptPrinted(t *testing.T) {
	output := "Cloud-init v. 25.1 running 'modules:final' at noon\n" + strings.Repeat("grüß dich\n", 30_000) + "password hunter2\nno such user" +
		"2027-01-02 10:00:00,001 - cc_scripts_user.py[WARNING]: Failed to run module scripts_user (scripts in /x)\n" +
		"2027-01-02 10:00:00,002 - log_util.py[WARNING]: Running module scripts_user (<module>) failed\nlater\nCloud-init v. 25.1 finished\n"
	mask := strings.NewReplacer("hunter2", "[secret]").Replace
	got := Failure{Module: "scripts_user"}.Describe(machine(t, map[string]string{outputFile: output}), mask)
	if len(got) > maxDescription || !utf8.ValidString(got) || !strings.HasSuffix(got, "dich | password [secret] | no such user") {
		t.Errorf("got %d bytes: %s", len(got), got)
	}
}
