package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/cli/internal/command"
)

func TestCommandReferenceIsCurrent(t *testing.T) {
	if got, err := os.ReadFile("../../../docs/reference/commands.md"); err != nil || !bytes.Equal(got, reference()) {
		t.Error("docs/reference/commands.md is stale; run go generate ./...")
	}
}

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	for _, cmd := range leaves(command.Root()) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		if cmd.HasSubCommands() {
			continue
		}
		for example := range strings.Lines(cmd.Example) {
			example, _, _ = strings.Cut(example, ">")
			found, args, err := command.Root().Find(strings.Fields(example)[1:])
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", example, err)
			}
		}
	}
}

func TestManualsAndCompletionsAreWritten(t *testing.T) {
	dir := t.TempDir()
	if err := writeManuals(dir); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"man/skein.1", "man/skein-rollout-undo.1", "completions/skein.bash", "completions/_skein", "completions/skein.fish"} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); !bytes.Contains(data, []byte("skein")) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
