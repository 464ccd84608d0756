package linodesim

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein-fleet/skein/internal/each"
)

func onInstance(handle func(*Sim, *request, *instance) reply) func(*Sim, *request) reply {
	return func(s *Sim, r *request) reply {
		in := s.find(r.pathID("id"))
		if in == nil || in.Account != r.who.Account {
			return notFound()
		}
		return handle(s, r, in)
	}
}

func (s *Sim) listInstances(r *request) reply {
	now := time.Now()
	visible := each.Where(s.instances, func(in *instance) bool { return in.Account == r.who.Account && !now.Before(in.listedFrom) })
	if s.opts.Switches.NewestFirst {
		slices.Reverse(visible)
	}
	return page(r, visible, s.instanceFields(), s.renderInstance)
}

func (s *Sim) getInstance(_ *request, in *instance) reply { return ok(s.renderInstance(in)) }

func (s *Sim) updateInstance(r *request, in *instance) reply {
	body, refusal := decode[struct {
		Label string   `json:"label"`
		Tags  []string `json:"tags"`
	}](r)
	if refusal.refused() {
		return refusal
	}
	if refusal := s.checkTags(r.who, body.Tags); refusal.refused() {
		return refusal
	}
	if r.ignored() {
		shown := *in
		shown.Tags = body.Tags
		return ok(s.renderInstance(&shown))
	}
	if body.Label != "" && body.Label != in.Label {
		if refusal := s.checkLabel(in.Account, body.Label); refusal.refused() {
			return refusal
		}
		s.relabel(in, body.Label)
	}
	if body.Tags != nil {
		in.Tags = body.Tags
	}
	return ok(s.renderInstance(in))
}

func (s *Sim) relabel(in *instance, label string) {
	delete(s.labels, s.labelKey(in.Account, in.Label))
	in.Label = label
	s.labels[s.labelKey(in.Account, label)] = in.ID
}

func (s *Sim) deleteInstance(r *request, in *instance) reply {
	switch {
	case in.Locked:
		return s.reworded(
			invalid("", "This Linode is locked and cannot be deleted."),
			failure(403, "", "A resource lock prevents this action."))
	case in.Status == "cloning" || in.Status == "restoring":
		return busy()
	case in.Status == StatusDeleting:
		return ok(object{})
	}
	linger := max(s.opts.DeleteTime, s.lagIf(s.opts.Switches.DeletedStaysVisible))
	if r.fault.Kind == SlowDelete {
		linger = r.fault.Delay
	}
	s.ledger.Deletes = append(s.ledger.Deletes, in.change())
	s.destroy(in, linger)
	return ok(object{})
}

func (s *Sim) listMaintenance(r *request) reply {
	due := each.Where(s.instances, func(in *instance) bool { return in.maintenance != "" && in.Account == r.who.Account })
	return page(r, due, nil, func(in *instance) object {
		when := time.Now()
		if in.maintenance == MaintenancePending {
			when = when.Add(7 * 24 * time.Hour)
		}
		return object{
			"entity": object{"id": in.ID, "label": in.Label, "type": "linode", "url": fmt.Sprintf("/v4/linode/instances/%d", in.ID)},
			"reason": "The host needs maintenance.",
			"status": in.maintenance,
			"type":   "cold_migration",
			"when":   timestamp(when),
		}
	})
}

// instanceJSON is a struct, unlike most answers, because listings send
// thousands of them.
type instanceJSON struct {
	ID                  int         `json:"id"`
	Label               string      `json:"label"`
	Group               string      `json:"group"`
	Status              string      `json:"status"`
	Created             string      `json:"created"`
	Updated             string      `json:"updated"`
	Type                string      `json:"type"`
	IPv4                []string    `json:"ipv4"`
	IPv6                string      `json:"ipv6"`
	Image               *string     `json:"image"`
	Region              string      `json:"region"`
	Specs               specsJSON   `json:"specs"`
	Backups             backupsJSON `json:"backups"`
	Hypervisor          string      `json:"hypervisor"`
	WatchdogEnabled     bool        `json:"watchdog_enabled"`
	Tags                []string    `json:"tags"`
	HasUserData         bool        `json:"has_user_data"`
	PlacementGroup      object      `json:"placement_group"`
	DiskEncryption      string      `json:"disk_encryption"`
	InterfaceGeneration string      `json:"interface_generation"`
	Locks               []string    `json:"locks"`
}

type specsJSON struct {
	Disk   int `json:"disk"`
	Memory int `json:"memory"`
	VCPUs  int `json:"vcpus"`
}

type backupsJSON struct {
	Enabled bool `json:"enabled"`
}

func (s *Sim) renderInstance(in *instance) instanceJSON {
	plan, _ := findPlan(in.Type)
	created := timestamp(in.Created)
	out := instanceJSON{
		ID: in.ID, Label: in.Label, Status: in.Status, Created: created, Updated: created,
		Type: in.Type, Region: in.Region, Tags: in.Tags,
		IPv4: in.ipv4(), IPv6: in.IPv6 + "/128",
		Specs:      specsJSON{Disk: plan.disk(), Memory: plan.memory, VCPUs: plan.vcpus},
		Backups:    backupsJSON{Enabled: in.BackupsEnabled},
		Hypervisor: "kvm", WatchdogEnabled: true, HasUserData: in.UserData != "",
		DiskEncryption: in.DiskEncryption, InterfaceGeneration: in.InterfaceGeneration,
		Locks: []string{},
	}
	if in.Image != "" {
		out.Image = new(in.Image)
	}
	if g := s.findGroup(in.Account, in.GroupID); g != nil {
		out.PlacementGroup = g.summary()
	}
	if in.Locked {
		out.Locks = []string{"cannot_delete"}
	}
	return out
}
