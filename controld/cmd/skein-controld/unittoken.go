package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/skein-fleet/skein/controld/internal/server/config"
	"github.com/skein-fleet/skein/controld/internal/server/setup"
)

// unitTokenFile is where the packaged unit loads the Linode token from.
const unitTokenFile = "/etc/skein/linode-token"

// forUnit reports whether a new config file is the one that the packaged unit will run.
func forUnit(path string) bool { return path == config.DefaultPath && setup.ServiceAccount() != nil }

// withUnitToken puts a copy of the token where the unit looks, since its user
// could not read a file such as /root/token. The copy is kept only if run succeeds.
func withUnitToken(source string, run func() error) error {
	token, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	switch existing, err := os.ReadFile(unitTokenFile); {
	case err == nil && bytes.Equal(existing, token):
		return run()
	case err == nil:
		return fmt.Errorf("the service reads its token from %s, which differs from %s; remove it, or name it with --linode-token-file", unitTokenFile, source)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return keepIfRuns(unitTokenFile, token, 0o600, run)
}
