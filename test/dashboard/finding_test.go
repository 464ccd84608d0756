package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
	"github.com/skein-fleet/skein/test/harness"
)

func TestThePagesFindWhatIsThereAndWhatIsGone(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{})
	u := startUI(t, c.AdminConfig)
	u.shows("/machines", "There are no machines")
	u.shows("/machines?state=Ready", "No machine matches")
	u.shows("/events?q=nonesuch", "No event matches")
	u.shows("/audit?user=nobody", "No entry matches")

	c.Apply(deployment("db", 1, "slots: {reservedIP: true}", ""), "--wait")
	m := c.Machines("")[0]
	name, address := v1.RefOf(m).String(), m.Status.Instance.PublicIPv4
	for _, query := range []string{name, address + ":9100", "slot/db-0", "deployment/db"} {
		u.shows("/machines?q="+query, "Machines 1", m.Name)
	}
	costs, err := c.Client.Costs(c.Context())
	c.Must(err)
	cost := fmt.Sprintf("$%g", costs[0].Monthly)
	u.shows("/", "Monthly cost"+cost+"1 fleet", "Revision 1"+cost)
	u.shows("/deployment/db", "Monthly cost"+cost+"with its slots")
	u.shows("/deployment/db/do/scale", cost)
	c.MustSkein("protect", name)
	c.MustSkein("unprotect", name)
	c.MustSkein("scale", "deployment/db", "--replicas", "0", "--wait")
	u.shows("/machines?q="+address, "Machines 0", "slot/db-0")
	u.shows("/deployment/db", name, "Deleted", "Slots")
	for _, path := range []string{"", "/logs", "/do/replace"} {
		u.shows("/"+name+path, name+" is gone", "It belonged to machinedeployment/db", "Created", "Deleted")
	}

	entries, err := c.Client.Audit(c.Context(), client.AuditQuery{Object: "machinedeployment/db"})
	c.Must(err)
	ofMachine := slices.ContainsFunc(entries, func(e *v1.Event) bool { return e.InvolvedObject == v1.RefOf(m) })
	if page := u.shows("/audit?q=deployment/db", name); !ofMachine || strings.Count(page, "<tr>") != 1+len(entries) {
		t.Errorf("the servers find %d entries, and the page has:\n%s", len(entries), page)
	}

	c.MustSkein("delete", "deployment/db", "--yes", "--wait")
	u.shows("/deployment/db", "machinedeployment/db is gone")
	c.Apply(strings.Replace(deployment("db", 0, "", ""), "MachineDeployment", "MachineSet", 1))
	if page := u.shows("/set/db", "This fleet has no machines"); strings.Contains(page, "db-0") {
		t.Errorf("a set has the slots of a deleted fleet:\n%s", page)
	}
	u.shows("/", "Retained slots", "db-0")
}
