package cloudinit

import (
	"bytes"
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"os"
	"path/filepath"
	"strings"
)

// sharedFolders has the modules that run an image's scripts as well as the user's, and the folder of each.
var sharedFolders = map[string]string{"scripts_per_boot": "per-boot", "scripts_per_instance": "per-instance", "scripts_per_once": "per-once"}

// ownScript is named by Skein's own parts, which are in every machine's user data.
const ownScript = "scripts/per-boot/skein-agent.sh"

// runsUserScripts reports whether the user data gave the module a script to run.
// For a shared folder, it must have a part of that type, or name the folder, as write_files would.
func runsUserScripts(root, module string) bool {
	folder, shared := sharedFolders[module]
	if !shared {
		return module == "scripts_user" // It also runs runcmd.
	}
	namesFolder := func(text []byte) bool {
		return strings.Contains(strings.ReplaceAll(string(text), ownScript, ""), "scripts/"+folder)
	}
	for _, p := range readParts(root) {
		if p.kind == "text/x-shellscript-"+folder || namesFolder(p.body) {
			return true
		}
	}
	config, _ := os.ReadFile(filepath.Join(root, configFile)) // There may be none.
	return namesFolder(config)
}

type part struct {
	kind string
	body []byte
}

// readParts reads the user data as cloud-init stores it: one flat multipart, with all that it includes.
func readParts(root string) (parts []part) {
	data, _ := os.ReadFile(filepath.Join(root, partsFile)) // Without it, there are no parts.
	message, err := mail.ReadMessage(bytes.NewReader(data))
	if err != nil {
		return nil
	}
	_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type")) // Without a boundary, no part is read.
	reader := multipart.NewReader(message.Body, params["boundary"])
	for {
		next, err := reader.NextPart()
		if err != nil {
			return parts
		}
		var content io.Reader = next
		if strings.EqualFold(next.Header.Get("Content-Transfer-Encoding"), "base64") {
			content = base64.NewDecoder(base64.StdEncoding, next)
		}
		body, _ := io.ReadAll(content)                                     // What was read is better than nothing.
		kind, _, _ := mime.ParseMediaType(next.Header.Get("Content-Type")) // A bad parameter still leaves the type.
		parts = append(parts, part{kind, body})
	}
}
