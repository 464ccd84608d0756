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

	"github.com/skein-fleet/skein/internal/credential"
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
	} else if err != nil {
		return "", err
	}
	value, err := credential.Line(data)
	if err != nil && !errors.Is(err, credential.ErrEmpty) { // A header may be empty.
		return "", fmt.Errorf("the value %w", err)
	}
	return value, nil
}
