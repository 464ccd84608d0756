package readiness

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skein-fleet/skein/pkg/api/host"
)

// addSecretHeaders reads each value from its Secret's file. No error shows a value.
func (c Checker) addSecretHeaders(headers http.Header, check host.HTTPCheck) error {
	sources := check.HeadersFrom
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		secret := sources[name].Secret
		value, err := c.readHeader(secret)
		if err != nil {
			return fmt.Errorf("header %s, from key %s of Secret %s: %w", name, secret.Key, secret.Name, err)
		}
		headers.Set(name, value)
	}
	return nil
}

func (c Checker) readHeader(secret host.HeaderSecret) (string, error) {
	data, err := os.ReadFile(filepath.Join(c.Commands.StateDir, secret.Path()))
	if errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("the value has not reached this machine")
	}
	value := strings.TrimRight(string(data), "\r\n")
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
		return "", errors.New("the value has a line break or a control character, which no header may; correct the Secret")
	}
	return value, err
}
