package engine

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// ansible runs a playbook against the machine itself.
type ansible struct{}

// callbackPlugin exists because ansible-core has no output that a program can read.
//
//go:embed skein_events.py
var callbackPlugin []byte

func (ansible) Run(ctx context.Context, job Job, found *Findings) error {
	layout := *cmp.Or(job.Bundle.Ansible, &host.Ansible{})
	playbook, err := job.file(cmp.Or(layout.Playbook, "site.yml"), "ansible.playbook")
	if err != nil {
		return err
	}
	variablesFile, inventory := filepath.Join(job.Scratch, "variables.json"), filepath.Join(job.Scratch, "inventory")
	if err := errors.Join(
		writeAnsibleVariables(variablesFile, job.variables()),
		writeAnsibleInventory(inventory, job.Groups),
		os.WriteFile(filepath.Join(job.Scratch, "skein_events.py"), callbackPlugin, 0o600),
	); err != nil {
		return err
	}
	play := &ansibleRun{found: found}
	run := command.Command{
		Argv: []string{"ansible-playbook", "--inventory=" + inventory, "--extra-vars=@" + variablesFile, playbook},
		Dir:  job.Dir,
		Env: []string{
			"ANSIBLE_CALLBACK_PLUGINS=" + job.Scratch, "ANSIBLE_STDOUT_CALLBACK=skein_events", "ANSIBLE_INVENTORY_ENABLED=yaml",
			"ANSIBLE_NOCOLOR=1", "ANSIBLE_FORCE_COLOR=0", "ANSIBLE_RETRY_FILES_ENABLED=0",
			"LC_ALL=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1",
		},
		Stdout: play.event, Stderr: play.console,
	}
	if job.DryRun {
		run.Argv = append(run.Argv, "--check")
	}
	if job.Diff {
		run.Argv = append(run.Argv, "--diff")
		run.Env = append(run.Env, "SKEIN_DIFF=1")
	}
	return play.verdict(job.run(ctx, run, found))
}

// writeAnsibleVariables marks each value as unsafe, which is Ansible's word
// for text that must not be run as a template.
func writeAnsibleVariables(path string, variables map[string]string) error {
	type unsafeText struct {
		Text string `json:"__ansible_unsafe"`
	}
	marked := map[string]unsafeText{}
	for name, value := range variables {
		marked[name] = unsafeText{value}
	}
	return writeJSON(path, marked)
}

// writeAnsibleInventory lists the machine alone, in its groups. Only it is
// local: a task delegated to any other host goes there, even from a play that
// says `connection: local`, since a variable outranks a keyword.
func writeAnsibleInventory(path string, groups []string) error {
	type variables map[string]string
	type group struct {
		Hosts map[string]variables `json:"hosts"`
		Vars  variables            `json:"vars,omitempty"`
	}
	machine := map[string]variables{"localhost": {"ansible_connection": "local"}}
	inventory := map[string]group{"all": {Hosts: machine, Vars: variables{"ansible_connection": "ssh"}}}
	for _, name := range groups {
		inventory[name] = group{Hosts: machine}
	}
	return writeJSON(path, inventory)
}

func writeJSON[T any](path string, values map[string]T) error {
	data, err := json.Marshal(values)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
