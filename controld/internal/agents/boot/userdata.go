// Package boot owns what a new instance needs to become a machine: the agent's
// packages, a join token, and cloud-init user data. That has a hook
// that names the host, a script that installs and starts the agent, and beside
// them the user's own part.
//
// The script is a part of its own, because cloud-init lets one cloud-config
// silently replace another's commands. Its name sorts first, so a user's script
// that fails, hangs or reboots cannot keep the agent from starting.
package boot

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// MaxBytes is the most user data that Linode is known to accept.
const MaxBytes = 16384

// Input is everything that user data depends on.
type Input struct {
	User      string // the manifest's userData; may be empty
	Hostname  string // empty leaves the image's
	JoinToken string
	Endpoints []string // host:port of the servers' agent ports
	Packages  []Package
}

// Package is an agent package that the servers offer.
type Package struct {
	Format string // "deb" or "rpm"
	Arch   string // "amd64" or "arm64"
	SHA256 string // hex
}

// Build returns MIME user data. Equal inputs give equal bytes.
//
// A fleet that was accepted must go on getting machines. So what cannot be
// mended is sent as it is, and what leaves no room for the hook gets a shorter one, or none.
func Build(in Input) (string, error) {
	if user, err := mend(in.User); err == nil {
		if data, _, err := build(in, user); err == nil {
			return data, nil
		}
	}
	data, _, err := build(in, own{text: strings.TrimPrefix(in.User, "\ufeff")})
	return data, err
}

// Check refuses user data that is too large, or that cloud-init would ignore or misread.
func Check(in Input) (warning string, err error) {
	user, err := mend(in.User)
	if err != nil {
		return "", err
	}
	in.Hostname = strings.Repeat("x", maxHostname)
	_, short, err := build(in, user)
	if err == nil && short > 0 {
		warning = fmt.Sprintf("userData leaves too little room for the part that sets the hostname and clears a captured image; shorten it by %d bytes", short)
	}
	return warning, err
}

// build also says how many bytes were lacking for the hook, if it was cut or left out.
func build(in Input, user own) (data string, short int, err error) {
	script, err := bootScript(in)
	if err != nil {
		return "", 0, err
	}
	if user.namesHost {
		in.Hostname = ""
	}
	hook, err := hookScript(in.JoinToken, in.Hostname, true)
	if err != nil {
		return "", 0, err
	}
	const hookHeader = "Content-Type: text/cloud-boothook\n\n"
	parts := []string{
		"Content-Type: text/x-shellscript\nContent-Disposition: attachment; filename=\"00-skein-agent.sh\"\n\n" + script,
		hookHeader + hook,
	}
	if strings.TrimSpace(user.text) != "" {
		parts = append(parts, userPart(user.text))
	}
	data = join(parts, user.text)
	if short = len(data) - MaxBytes; short > 0 {
		brief, _ := hookScript(in.JoinToken, in.Hostname, false) // The same input has just passed.
		parts[1] = hookHeader + brief
		data = join(parts, user.text)
	}
	if len(data) > MaxBytes {
		data = join(slices.Delete(parts, 1, 2), user.text)
	}
	if excess := len(data) - MaxBytes; excess > 0 {
		return "", 0, fmt.Errorf("userData is %d bytes too large: Linode takes %d bytes, including Skein's boot script; "+
			"shorten it, or move the work to a ConfigBundle", excess, MaxBytes)
	}
	return data, short, nil
}

func join(parts []string, user string) string {
	// A text cannot contain its own digest, so the boundary is safe from it.
	boundary := fmt.Sprintf("skein-%.10x", sha256.Sum256([]byte(user)))
	var out strings.Builder
	fmt.Fprintf(&out, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n", boundary)
	for _, part := range parts {
		fmt.Fprintf(&out, "\n--%s\n%s", boundary, part)
	}
	fmt.Fprintf(&out, "\n--%s--\n", boundary)
	return out.String()
}

// userPart gives the user's text the headers of a MIME part.
func userPart(user string) string {
	kind := "text/plain" // cloud-init then goes by the first line
	switch firstLine, _, _ := strings.Cut(user, "\n"); {
	case strings.TrimSpace(firstLine) == "#cloud-config":
		kind = "text/cloud-config"
	case strings.HasPrefix(user, "#!"):
		kind = "text/x-shellscript"
	case isMIME(user):
		return user // it brings its own headers, and cloud-init walks nested parts
	}
	if isASCII(user) {
		return "Content-Type: " + kind + "\n\n" + user
	}
	// cloud-init garbles anything but ASCII in a part that is not encoded.
	part := []byte("Content-Type: " + kind + "; charset=utf-8\nContent-Transfer-Encoding: base64\n")
	for line := range slices.Chunk([]byte(user), 57) {
		part = base64.StdEncoding.AppendEncode(append(part, '\n'), line)
	}
	return string(part)
}
