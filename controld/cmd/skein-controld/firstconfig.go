package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	k8s "k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/skein-fleet/skein/controld/internal/linode"
	"github.com/skein-fleet/skein/controld/internal/server/config"
)

// firstConfig writes the config file of a server that has none, from flags.
type firstConfig struct {
	path *string
	file struct {
		Name      string `json:"name"`
		Advertise string `json:"advertise"`
		Linode    struct {
			TokenFile string `json:"tokenFile"`
			URL       string `json:"url,omitempty"`
		} `json:"linode"`
	}
}

func firstConfigFlags(cmd *cobra.Command, path *string) *firstConfig {
	f, flags := &firstConfig{path: path}, cmd.Flags()
	flags.StringVar(&f.file.Name, "name", "", "for a new config file: this server's `name` (default: the host's, or one made from --advertise)")
	flags.StringVar(&f.file.Advertise, "advertise", "", "for a new config file: the `address` that others reach this server on")
	flags.StringVar(&f.file.Linode.TokenFile, "linode-token-file", "", "for a new config file: the `file` that holds the Linode token")
	flags.StringVar(&f.file.Linode.URL, "linode-url", "", "for a new config file: the `URL` of a Linode simulator")
	return f
}

// with runs a command on the config. A new file is kept only if the command succeeds.
func (f *firstConfig) with(run func(*config.Config) error) error {
	cfg, content, err := f.load()
	if err != nil {
		return err
	}
	if _, err := linode.New(linode.Options{URL: cfg.Linode.URL, TokenFile: cfg.Linode.TokenFile}); err != nil {
		return err
	}
	if content == nil {
		return run(cfg)
	}
	if err := os.MkdirAll(filepath.Dir(*f.path), 0o755); err != nil {
		return err
	}
	runWithFile := func() error { return keepIfRuns(*f.path, content, 0o644, func() error { return run(cfg) }) }
	if forUnit(*f.path) {
		return withUnitToken(cfg.Linode.TokenFile, runWithFile)
	}
	return runWithFile()
}

// keepIfRuns writes a file, and removes it again unless run succeeds.
func keepIfRuns(path string, content []byte, mode fs.FileMode, run func() error) error {
	if err := renameio.WriteFile(path, content, mode, renameio.WithStaticPermissions(mode)); err != nil {
		return err
	}
	if err := run(); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// load also returns the content of the file to write, if there is none yet.
func (f *firstConfig) load() (*config.Config, []byte, error) {
	file := &f.file
	given := file.Name+file.Advertise+file.Linode.TokenFile+file.Linode.URL != ""
	if _, err := os.Stat(*f.path); !given || !errors.Is(err, fs.ErrNotExist) {
		cfg, err := config.Load(*f.path)
		if err == nil && given {
			// Ignoring --linode-url, say, would send a rehearsal to the real Linode.
			err = fmt.Errorf("%s exists, so this server is already set up or initialised; edit it, and leave out the flags that would write a new one", *f.path)
		}
		return cfg, nil, err
	}
	if file.Advertise == "" || file.Linode.TokenFile == "" {
		return nil, nil, fmt.Errorf("%s does not exist; give --advertise and --linode-token-file to write it", *f.path)
	}
	if file.Name == "" {
		host, _ := os.Hostname() // The address serves without it.
		file.Name = defaultName(host, file.Advertise)
	}
	var err error
	if file.Linode.TokenFile, err = filepath.Abs(file.Linode.TokenFile); err != nil {
		return nil, nil, err
	}
	source := file.Linode.TokenFile
	if forUnit(*f.path) {
		file.Linode.TokenFile = unitTokenFile
	}
	content, err := yaml.Marshal(file)
	if err != nil {
		return nil, nil, err
	}
	cfg, err := config.Parse(*f.path, content)
	if err == nil {
		cfg.Linode.TokenFile = source // The unit's copy does not exist yet.
	}
	return cfg, content, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// defaultName is the host's name, if that can tell it from other hosts. Linode calls every new one localhost.
func defaultName(host, advertise string) string {
	host = strings.ToLower(host)
	if first, _, _ := strings.Cut(host, "."); first != "localhost" && len(k8s.IsDNS1123Subdomain(host)) == 0 {
		return host
	}
	return strings.TrimSuffix(notInName.ReplaceAllString("server-"+strings.ToLower(advertise), "-"), "-")
}
