package boot

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"testing"
)

func input(user string) Input {
	in := Input{User: user, JoinToken: "tok$en`1`", Endpoints: []string{"127.0.0.2:7441", "[::1]:7441"}}
	for _, format := range []string{"deb", "rpm"} {
		for _, arch := range []string{"amd64", "arm64"} {
			in.Packages = append(in.Packages, Package{format, arch, digest(format)})
		}
	}
	return in
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type leaf struct{ kind, body string }

// leaves flattens MIME as cloud-init does.
func leaves(header mail.Header, body io.Reader) []leaf {
	kind, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if kind != "multipart/mixed" {
		if header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, body)
		}
		return []leaf{{kind, string(must(io.ReadAll(body)))}}
	}
	var all []leaf
	parts := multipart.NewReader(body, params["boundary"])
	for part, err := parts.NextRawPart(); err == nil; part, err = parts.NextRawPart() {
		all = append(all, leaves(mail.Header(part.Header), part)...)
	}
	return all
}

func TestUsersPartArrivesUntouchedAfterOurs(t *testing.T) {
	same := func(kind, body string) []leaf { return []leaf{{kind, body}} }
	const own = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n" +
		"--b\nContent-Type: text/cloud-config\n\n{}\n--b\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n--b--\n"
	for user, want := range map[string][]leaf{
		"":                              nil,
		"#cloud-config\r\nruncmd: []\n": same("text/cloud-config", "#cloud-config\nruncmd: []\n"),
		"\ufeff#cloud-config\n":         same("text/cloud-config", "#cloud-config\n"),
		"#!/bin/sh\n--skein-\nexit 1":   same("text/x-shellscript", "#!/bin/sh\n--skein-\nexit 1"),
		"#!/bin/sh\necho 日本\n":          same("text/x-shellscript", "#!/bin/sh\necho 日本\n"),
		"#cloud-config-archive\n[]\n":   same("text/plain", "#cloud-config-archive\n[]\n"),
		own:                             {{"text/cloud-config", "{}"}, {"text/x-shellscript", "#!/bin/sh"}},
	} {
		built := must(Build(input(user)))
		message := must(mail.ReadMessage(strings.NewReader(built)))
		got := leaves(message.Header, message.Body)
		if !strings.Contains(got[0].body, "\nSKEIN_JOIN=tok$en`1`\n") || !slices.Equal(got[2:], want) {
			t.Errorf("%q gave %q", user, got)
		}
		if built != must(Build(input(user))) {
			t.Errorf("%q built differently the second time", user)
		}
	}
}

func TestOversizeErrorSaysByHowMuch(t *testing.T) {
	sized := func(n int) Input { return input("#!" + strings.Repeat("x", n)) }
	withHook := MaxBytes - len(must(Build(sized(0))))
	if full := must(Build(sized(withHook))); withHook < 13400 || len(full) != MaxBytes {
		t.Errorf("our parts leave %d bytes, and a full document has %d", withHook, len(full))
	}
	// What fitted beside the hook of level 2 still gets its name, and loses its source's key and Secrets.
	const besideFormerHook = 13949
	brief := must(Build(sized(besideFormerHook)))
	if warning := must(Check(sized(besideFormerHook))); !strings.Contains(brief, "skein-agent forget") || !strings.Contains(warning, "captured image") {
		t.Errorf("the short hook is lost, or the loss of the rest is not told of: %q", warning)
	}
	// What fitted before there was a hook still does.
	withHook = besideFormerHook + MaxBytes - len(brief)
	tight := must(Build(sized(withHook + 1)))
	if warning := must(Check(sized(withHook + 1))); strings.Contains(tight, "boothook") || !strings.Contains(warning, "hostname") {
		t.Errorf("the hook is kept, or its loss is not told of: %q", warning)
	}
	room := withHook + 1 + MaxBytes - len(tight)
	if _, err := Check(sized(room + 7)); !strings.Contains(fmt.Sprint(err), "is 7 bytes too large") {
		t.Errorf("got %v", err)
	}
}

func partsOf(in Input) []leaf {
	message := must(mail.ReadMessage(strings.NewReader(must(Build(in)))))
	return leaves(message.Header, message.Body)
}

func TestPastedUserDataGivesTheSameAsClean(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const config, script = "#cloud-config\npackages: [jq]\nruncmd: [date]\n", "#!/bin/sh\necho grüß\n"
	for _, clean := range []string{config, script} {
		var zipped bytes.Buffer
		zipper := gzip.NewWriter(&zipped)
		must(zipper.Write([]byte(clean)))
		_ = zipper.Close()
		windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
		for _, pasted := range []string{
			windows, "\n \n  " + clean, encode(clean), encode(windows), encode(zipped.String()),
			encode(clean)[:12] + "\r\n" + strings.TrimRight(encode(clean)[12:], "=") + "\n", strings.Replace(clean, "#cloud-c", "# Cloud_C", 1),
		} {
			if _, err := Check(input(pasted)); err != nil || must(Build(input(pasted))) != must(Build(input(clean))) {
				t.Errorf("%q gave %q, %v", pasted, partsOf(input(pasted))[2:], err)
			}
		}
	}
}

func TestWhatCloudInitWouldIgnoreIsRefusedButStillBuilds(t *testing.T) {
	const mixed = "Content-Type: multipart/mixed; boundary=b\n\n"
	for user, cause := range map[string]string{
		"packages: [hunter2]\n":                                            "does not start with",
		"./hunter2.yaml":                                                   "does not start with",
		"aHVudGVyMg==":                                                     "does not start with",
		"#cloud-config packages: [hunter2]":                                "run together",
		`#!/bin/sh\necho hunter2`:                                          "run together",
		"#cloud-config\na: [hunter2\n":                                     "line",
		"#cloud-config\n- hunter2\n":                                       "not a mapping",
		"#cloud-config\na: 1\n---\nb: hunter2":                             "second YAML document",
		"#cloud-config\na: hunter2\na: 2\n":                                "lines 2 and 3",
		mixed + "--other\n\nhunter2\n":                                     "boundary",
		mixed + "--b\n\n#!/bin/sh\nü\n--b--\n":                             "ASCII",
		mixed + "--b\nContent-Type: text/cloud-config\n\nhunter2\n--b--\n": "not a mapping",
	} {
		if _, err := Check(input(user)); !strings.Contains(fmt.Sprint(err), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", user, err, cause)
		}
		if _, err := Build(input(user)); err != nil {
			t.Errorf("a stored fleet with %q could make no machine: %v", user, err)
		}
	}
}

func TestTheHostGetsTheMachinesNameUnlessTheUserSetsOne(t *testing.T) {
	for user, named := range map[string]bool{
		"": true, "#!/bin/sh\ndate\n": true, "#cloud-config\npreserve_hostname: false\n": true,
		"#cloud-config\nhostname: mine\n": false, "#cloud-config\nfqdn: a.example\n": false, "#cloud-config\npreserve_hostname: yes\n": false,
		"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/cloud-config\n\nhostname: mine\n--b--\n": false,
	} {
		in := input(user)
		in.Hostname = "web-x7k2p"
		if hook := partsOf(in)[1]; hook.kind != "text/cloud-boothook" || strings.Contains(hook.body, "n=web-x7k2p; hostname") != named {
			t.Errorf("%q gave %q", user, hook)
		}
	}
}

func TestOnlyPlainValuesReachTheShell(t *testing.T) {
	for name, spoil := range map[string]func(*Input){
		"token":    func(in *Input) { in.JoinToken = "a\nEND" },
		"endpoint": func(in *Input) { in.Endpoints[0] = "it's:1" },
		"digest":   func(in *Input) { in.Packages[0].SHA256 = "a b" },
		"hostname": func(in *Input) { in.Hostname = "a;b" },
		"arch":     func(in *Input) { in.Packages[0].Arch = "riscv64" },
	} {
		in := input("")
		spoil(&in)
		if _, err := Build(in); err == nil {
			t.Errorf("a bad %s was accepted", name)
		}
	}
}
