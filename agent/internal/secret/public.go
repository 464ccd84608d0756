package secret

import (
	"bytes"

	"github.com/skein-fleet/skein/internal/agentproto"
)

// Publish writes a file that anyone may read, in the same places and with the
// same care as a Secret. It reports whether the content was different before.
func Publish(stateDir, confine, path string, data []byte) (changed bool, err error) {
	file := agentproto.SecretFile{Path: path, Mode: "0644"}
	path = (&Keeper{StateDir: stateDir}).path(file)
	if former, err := readRegular(path); err == nil && bytes.Equal(former, data) {
		return false, nil
	}
	want, _, err := accessOf(file)
	if err != nil {
		return false, err
	}
	return true, write(path, data, want, confine)
}
