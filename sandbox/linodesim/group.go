package linodesim

import (
	"slices"

	"github.com/skein-fleet/skein/internal/each"
)

const (
	groupLimit = 5
	groupType  = "anti_affinity:local"
)

// Group is a placement group.
type Group struct {
	ID                    int
	Label, Region, Policy string
	Members               []int
}

type group struct {
	Group
	account string
}

// Groups returns every placement group.
func (s *Sim) Groups() []Group {
	s.mu.Lock()
	defer s.mu.Unlock()
	return each.Map(s.groups, func(g *group) Group { return g.Group })
}

func (s *Sim) findGroup(account string, id int) *group {
	if id == 0 {
		return nil
	}
	g, _ := each.Find(s.groups, func(g *group) bool { return g.ID == id && g.account == account })
	return g
}

func (s *Sim) leaveGroup(in *instance) {
	if g := s.findGroup(in.Account, in.GroupID); g != nil {
		g.Members = slices.DeleteFunc(slices.Clone(g.Members), func(id int) bool { return id == in.ID })
	}
}

func (g *group) summary() object {
	return object{"id": g.ID, "label": g.Label, "placement_group_type": groupType, "placement_group_policy": g.Policy}
}

func (g *group) render() object {
	members := []object{}
	for _, id := range g.Members {
		members = append(members, object{"linode_id": id, "is_compliant": true})
	}
	out := g.summary()
	out["region"], out["is_compliant"], out["members"] = g.Region, true, members
	return out
}

func (s *Sim) listGroups(r *request) reply {
	own := slices.DeleteFunc(slices.Clone(s.groups), func(g *group) bool { return g.account != r.who.Account })
	return page(r, own, fields[*group]{
		"label":  textField(func(g *group) string { return g.Label }),
		"region": textField(func(g *group) string { return g.Region }),
	}, (*group).render)
}

func (s *Sim) createGroup(r *request) reply {
	body, refusal := decode[struct {
		Label  string `json:"label"`
		Region string `json:"region"`
		Type   string `json:"placement_group_type"`
		Policy string `json:"placement_group_policy"`
	}](r)
	_, knownRegion := findRegion(body.Region)
	switch {
	case refusal.refused():
		return refusal
	case !knownRegion:
		return invalid("region", "region is not valid")
	case body.Type != groupType:
		return invalid("placement_group_type", "Must be "+groupType)
	case body.Policy != "strict" && body.Policy != "flexible":
		return invalid("placement_group_policy", "Must be one of strict, flexible")
	case !labelShape.MatchString(body.Label):
		return invalid("label", "Label must be 3-64 letters, digits, dashes, underscores or periods")
	case slices.ContainsFunc(s.groups, func(g *group) bool { return g.account == r.who.Account && g.Label == body.Label }):
		return invalid("label", "Label must be unique among your placement groups")
	}
	g := &group{Group{ID: s.nextID(), Label: body.Label, Region: body.Region, Policy: body.Policy}, r.who.Account}
	s.groups = append(s.groups, g)
	return ok(g.render())
}

func (s *Sim) deleteGroup(r *request) reply {
	g := s.findGroup(r.who.Account, r.pathID("id"))
	if g == nil {
		return notFound()
	}
	if len(g.Members) > 0 {
		return invalid("", "Cannot delete a placement group that has members")
	}
	s.groups = slices.DeleteFunc(s.groups, func(other *group) bool { return other == g })
	return ok(object{})
}
