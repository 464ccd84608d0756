//go:build hosts

package fleet

import (
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

func TestHostATemplatesGroupsReachAnsibleAndSkippedPlaysReachTheUser(t *testing.T) {
	c := start(t, harness.Options{Unconfined: true})
	c.WriteFile("site/group_vars/web.yml", "colour: blue\n")
	c.WriteFile("site/site.yml", `
- {hosts: all, gather_facts: false, tasks: [{debug: {}}]}
- hosts: web
  gather_facts: false
  tasks: [{name: page, copy: {dest: "{{ lookup('env', 'SKEIN_STATE_DIR') }}/page", content: "{{ colour }}"}}]
`)
	c.Apply(document("ConfigBundle", "site", "{engine: ansible, path: ./site}"))
	m := c.settle(configured(1, "", ""))[0]
	c.says(ref(m), "skipped", "Play[web]")
	c.skein("dry-run deployment/web", "Clean", "Play[web]")

	grouped := configured(1, "", "groups: [web]")
	c.WriteFile("web.yaml", grouped.String())
	c.skein("plan -f web.yaml", "Task[page]")
	c.Apply(grouped.String(), "--wait")
	c.Must(equal("page", c.read(m, "page"), "blue"))
}
