// Package demo plays a fleet's life story in a rig with the real skein command,
// and checks each chapter against the simulator's ledger.
package demo

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/skein-fleet/skein/sandbox/rig"
)

//go:embed files
var files embed.FS

var manifestTemplate = template.Must(template.ParseFS(files, "files/web.yaml.tmpl"))

// fleet is what the demo's operator edits.
type fleet struct {
	Replicas     int
	Image        string
	ReplaceAfter string
	Page         string
	// LoadURL turns autoscaling on.
	LoadURL string
}

// stage runs commands and shows them. After the first failure it does nothing,
// so a chapter reads as a plain list of steps.
type stage struct {
	ctx   context.Context
	rig   *rig.Rig
	out   io.Writer
	dir   string
	fleet fleet
	err   error
}

// Play runs the demo in a fresh rig of three servers.
func Play(ctx context.Context, r *rig.Rig, out io.Writer) error {
	s := &stage{ctx: ctx, rig: r, out: out, dir: filepath.Join(r.Dir, "demo")}
	s.do(s.unpack)
	for i, chapter := range chapters {
		s.say("\n== %d. %s", i+1, chapter.title)
		chapter.play(s)
		if s.err != nil {
			return fmt.Errorf("step %d (%s): %w", i+1, chapter.title, s.err)
		}
	}
	return nil
}

func (s *stage) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func (s *stage) say(format string, args ...any) {
	s.do(func() error {
		_, err := fmt.Fprintf(s.out, format+"\n", args...)
		return err
	})
}

func (s *stage) await(check func() error) {
	s.do(func() error { return rig.Poll(s.ctx, check) })
}

func (s *stage) unpack() error {
	site, err := fs.Sub(files, "files/site")
	if err != nil {
		return err
	}
	dir := filepath.Join(s.dir, "site")
	if err := os.CopyFS(dir, site); err != nil {
		return err
	}
	// Embedding drops the permission to run.
	return errors.Join(os.Chmod(filepath.Join(dir, "check"), 0o755), os.Chmod(filepath.Join(dir, "apply"), 0o755))
}

// save writes the manifest and the bundle's page as they now stand.
func (s *stage) save() {
	s.do(func() error {
		var manifest bytes.Buffer
		return errors.Join(
			manifestTemplate.Execute(&manifest, s.fleet),
			os.WriteFile(filepath.Join(s.dir, "web.yaml"), manifest.Bytes(), 0o644),
			os.WriteFile(filepath.Join(s.dir, "site", "index.html"), []byte(s.fleet.Page), 0o644))
	})
}

func (s *stage) apply() {
	s.save()
	s.skein("apply -f web.yaml --wait")
}

func (s *stage) skein(args string) { s.skeinExits(0, args) }

func (s *stage) skeinExits(want int, args string) {
	s.say("\n$ skein %s", args)
	s.run(s.out, want, args)
}

// skeinGrep shows only the lines of a command's output that match a pattern.
func (s *stage) skeinGrep(args, pattern string) {
	s.say("\n$ skein %s | grep -iE '%s'", args, pattern)
	var all strings.Builder
	s.run(&all, 0, args)
	wanted := regexp.MustCompile("(?i)" + pattern)
	for line := range strings.Lines(all.String()) {
		if wanted.MatchString(line) {
			s.say("%s", strings.TrimRight(line, "\n"))
		}
	}
}

func (s *stage) run(out io.Writer, want int, args string) {
	s.do(func() error {
		cmd := s.rig.Command(s.ctx, rig.CLI, strings.Fields(args)...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, out, s.out
		err := cmd.Run()
		if cmd.ProcessState == nil {
			return err
		}
		if cmd.ProcessState.ExitCode() != want {
			return fmt.Errorf("`skein %s` ended with %s, not status %d", args, cmd.ProcessState, want)
		}
		return nil
	})
}
