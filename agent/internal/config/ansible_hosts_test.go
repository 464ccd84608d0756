//go:build hosts

package config

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/agent/internal/command"
	"github.com/skein-fleet/skein/pkg/api/host"
)

// onEachAnsible runs a test with Debian's Ansible, and with the current one that .ci/install adds.
// Its ssh only notes what it was asked, and fails.
func onEachAnsible(t *testing.T, test func(*machine)) {
	t.Parallel()
	for name, program := range map[string]string{"debian": "/usr/bin/ansible-playbook", "current": "ansible-playbook-current"} {
		t.Run(name, func(t *testing.T) {
			const variable = "SKEIN_TEST_ANSIBLE"
			path, err := exec.LookPath(cmp.Or(os.Getenv(variable), program))
			must(t, err)
			onMachine(t, host.EngineAnsible, func(m *machine) {
				must(t, os.Mkdir(target+"/bin", 0o755))
				must(t, os.Symlink(path, target+"/bin/ansible-playbook"))
				must(t, os.WriteFile(target+"/bin/ssh", []byte("#!/bin/sh\necho \"$@\" >>/mnt/ssh\nexit 255\n"), 0o755))
				test(m)
			}, variable+"="+path)
		})
	}
}

const play = "- hosts: all\n  gather_facts: false\n  tasks:\n"

func TestHostAnsibleConverges(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.converges(play+`
    - name: motd
      ansible.builtin.copy:
        dest: /mnt/motd
        content: "`+planted+` {{ role }} {{ skein_machine }} {{ skein_instance_id }} {{ skein_region }}\n"
      notify: reload
    - {name: folders, file: {path: "/mnt/{{ item }}", state: directory}, loop: [a, b]}
    - {name: tolerated, fail: {}, ignore_errors: true}
    - block: [{name: rescued, fail: {}}]
      rescue: [{debug: {}}]
  handlers:
    - {name: reload, file: {path: /mnt/reloaded, state: directory}}`,
			host.Change{Resource: "Task[folders]", Property: "file"}, host.Change{Resource: "Task[motd]", Property: "copy"},
			host.Change{Resource: "Task[reload]", Property: "file"})
	})
}

func TestHostAnsibleFlagsRealChanges(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.wantChanges(m.dryRun(play+`
    - {name: eager, copy: {dest: /mnt/eager, content: really}, check_mode: false}
    - {name: hidden, copy: {dest: /mnt/hidden, content: `+planted+`}, no_log: true}
    - check_mode: false
      block: [{name: inherited, file: {path: /mnt/dir, state: directory}}]`),
			host.Change{Resource: "Task[eager]", Property: "copy", Applied: true},
			host.Change{Resource: "Task[hidden]", Property: "copy"},
			host.Change{Resource: "Task[inherited]", Property: "file", Applied: true})
		m.wantFile("eager", "really")
		m.wantFile("hidden", "")
	})
}

func TestHostAnsibleNamesWhatCheckModeSkips(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.files = map[string]string{"tool": "#!/bin/sh\n"}
		source := play + `
    - {name: command, command: 'true'}
    - {name: quiet, shell: 'echo ` + planted + `', no_log: true}
    - {name: some items, command: 'true', loop: [1, 2], when: item == 2}
    - {name: raw, raw: 'true'}
    - {name: script, script: tool}
    - {name: not wanted, command: 'true', when: false}
    - {name: quiet and not wanted, command: 'true', when: false, no_log: true}
    - {name: no items wanted, command: 'true', with_items: [1, 2], when: false, no_log: true}
    - {name: no items, command: 'true', loop: []}
    - {name: done, command: 'true', args: {creates: /mnt}}
    - {name: script done, script: tool, args: {creates: /mnt}}
    - {name: verbose, debug: {verbosity: 3}}
    - {name: runs, command: 'true', check_mode: false, changed_when: false}
    - {include_tasks: none.yml, when: false}
    - {meta: flush_handlers, when: false}`
		got := m.dryRun(source)
		m.want(got, host.OutcomeClean, "Task[command], Task[quiet], Task[some items] and 2 more")
		if want := []string{"Task[command]", "Task[quiet]", "Task[some items]", "Task[raw]", "Task[script]"}; !slices.Equal(got.Unjudged, want) {
			m.t.Errorf("not judged: %q, want %q", got.Unjudged, want)
		}
	})
}

func TestHostAnsibleFailures(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.want(m.dryRun(play+"    - name: a: "+planted+"\n"), host.OutcomeFailed, "syntax error", "site.yml:4")
		m.want(m.dryRun(play+"    - no_such_module: {}\n"), host.OutcomeFailed, "resolve module/action 'no_such_module'", "site.yml:4")
		m.want(m.dryRun(play+"    - {name: u, debug: {msg: '"+planted+" {{ nope }}'}}\n"), host.OutcomeFailed, "undefined variable 'nope'", "site.yml:4")
		m.want(m.dryRun("- hosts: web\n  tasks: [{ping: {}}]\n"), host.OutcomeFailed, "matches no host")
		result, _ := m.run(Request{}, play+"    - {name: owner, file: {path: /mnt, owner: "+planted+"}}\n")
		m.want(result, host.OutcomeFailed, "Task[owner] failed (site.yml:4)", "failed to look up user")
	})
}

func TestHostAnsibleHungRunIsKilled(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.killsAHungRun(play + "    - {shell: '" + hang + "', check_mode: false}\n")
	})
}

func TestHostTheAnsibleExampleParses(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		playbook, err := filepath.Abs("../../../examples/ansible/code/site.yml")
		must(t, err)
		must(t, m.commands.Run(t.Context(), command.Command{Argv: []string{"ansible-playbook", "--syntax-check", "-i", "localhost,", playbook}}))
	})
}

func TestHostAnsibleRunsThePlaysOfItsGroupsAndNamesTheRest(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		source := play + `
    - {copy: {dest: /mnt/all, content: "{{ colour }}"}}
- {hosts: web, gather_facts: false, tasks: [{copy: {dest: /mnt/web, content: "{{ colour }}"}}]}
- {name: databases, hosts: db, tasks: [{fail: {}}]}`
		m.files = map[string]string{"group_vars/all.yml": "colour: grey", "group_vars/web.yml": "colour: blue"}
		result, _ := m.run(Request{}, source)
		m.want(result, host.OutcomeClean, "skipped", "Play[web], Play[databases]")
		m.wantFile("all", "grey")
		m.wantFile("web", "")

		m.groups = []string{"web", "eu-west"}
		result, _ = m.run(Request{}, source)
		m.want(result, host.OutcomeClean, "config.groups: Play[databases]")
		m.wantFile("all", "blue")
		m.wantFile("web", "blue")
	})
}

func TestHostAnsibleSaysThatABundlesInventoryIsNotUsed(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.files = map[string]string{"ansible.cfg": "[defaults]\ninventory = hosts.ini\n", "hosts.ini": "[all:vars]\ncolour=red\n"}
		m.want(m.dryRun(play+"    - debug: {}\n"), host.OutcomeClean, "the inventory that ansible.cfg names is not used")
		m.want(m.dryRun(play+"    - debug: {msg: '{{ colour }}'}\n"), host.OutcomeFailed, "'colour'", "is not used")
		m.files = nil
		if got := m.dryRun(play + "    - debug: {}\n"); got.Message != "" {
			m.t.Errorf("with no inventory, got %+v", got)
		}
	})
}

func TestHostAnsibleDelegatesOffTheMachineOrFails(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		for _, start := range []string{play, strings.Replace(play, "  tasks", "  connection: local\n  tasks", 1)} {
			must(m.t, os.RemoveAll(target+"/ssh"))
			result, _ := m.run(Request{}, start+`
    - {copy: {dest: /mnt/by-name, content: here}, delegate_to: localhost}
    - {copy: {dest: /mnt/by-address, content: here}, delegate_to: 127.0.0.1}
    - {name: remote, copy: {dest: /mnt/remote, content: there}, delegate_to: db.invalid}`)
			m.want(result, host.OutcomeFailed, "Task[remote] failed")
			m.wantFile("by-name", "here")
			m.wantFile("by-address", "here")
			m.wantFile("remote", "")
			if asked, _ := os.ReadFile(target + "/ssh"); !strings.Contains(string(asked), "db.invalid") {
				m.t.Errorf("ssh was asked for %q", asked)
			}
		}
	})
}

func TestHostAnsibleALostChangeIsNeverClean(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		// A diff of the wrong shape breaks the callback, which Ansible takes as a warning.
		m.files = map[string]string{"library/odd": "#!/bin/sh\n# WANT_JSON\necho '{\"changed\": true, \"diff\": [7]}'\n"}
		result, _ := m.run(Request{DryRun: true, Diff: true}, play+"    - {odd: {}, check_mode: false}\n")
		m.want(result, host.OutcomeFailed, "lists 0 of 1 changed tasks")
	})
}

func TestHostAnsibleTotalsAgreeOnASoundRun(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.files = map[string]string{"more.yml": "- command: 'true'", "roles/base/tasks/main.yml": "- command: 'true'"}
		result, _ := m.run(Request{}, play+`
    - {command: 'false', ignore_errors: true}
    - {command: "{{ item }}", loop: ['true', 'false'], ignore_errors: true}
    - block: [{command: 'false'}]
      rescue: [{command: 'true'}]
    - {include_tasks: more.yml, loop: [1, 2]}
    - include_role: {name: base}
    - group_by: {key: late}
    - meta: flush_handlers
    - {command: 'true', async: 60, poll: 1, vars: {ansible_async_dir: /mnt/async}}
    - {ping: {}, delegate_to: db.invalid, ignore_unreachable: true}`)
		m.want(result, host.OutcomeClean)
	})
}

func TestHostAnsibleErrorsKeepNamesAndHideValues(t *testing.T) {
	onEachAnsible(t, func(m *machine) {
		m.want(m.dryRun("- hosts: all\n  roles: [nginx]\n"), host.OutcomeFailed, "the role 'nginx' was not found", "site.yml:2")
		const vars = "vars: {users: {a: b}, token: " + planted + "}"
		m.want(m.dryRun(play+"    - {debug: {msg: '{{ users.admin }}'}, "+vars+"}\n"), host.OutcomeFailed, "no attribute 'admin'")
		m.want(m.dryRun(play+"    - {debug: {msg: '{{ users[token] }}'}, "+vars+"}\n"), host.OutcomeFailed, "site.yml:4")
		m.want(m.dryRun(play+"    - {debug: {msg: '{{ token | shout }}'}, "+vars+"}\n"), host.OutcomeFailed, "'shout'")
		m.want(m.dryRun(play+"    - {template: {src: site.j2, dest: /mnt/site}}\n"), host.OutcomeFailed, "'site.j2'")
	})
}
