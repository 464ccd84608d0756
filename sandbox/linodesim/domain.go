package linodesim

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// ttls are those that Linode keeps. It rounds any other up.
var ttls = []int{0, 30, 120, 300, 3600, 7200, 14400, 28800, 57600, 86400, 172800, 345600, 604800, 1209600, 2419200}

// Record is a DNS record. Its name is relative to its domain.
type Record struct {
	ID, DomainID       int
	Type, Name, Target string
	TTL                int
}

// AddDomain makes a domain in the default account.
func (s *Sim) AddDomain(id int, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept.domains == nil {
		s.kept.domains = map[int]string{}
	}
	s.kept.domains[id] = name
}

// AddRecord adds a record that no client made, and returns it.
func (s *Sim) AddRecord(record Record) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	record.ID = s.nextID()
	s.kept.records = append(s.kept.records, record)
	return record
}

// DeleteRecord removes a record, with no call in the ledger.
func (s *Sim) DeleteRecord(id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept.records = slices.DeleteFunc(s.kept.records, func(r Record) bool { return r.ID == id })
}

// Records returns every record of every domain, by rising id.
func (s *Sim) Records() []Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.kept.records)
}

func onDomain(handle func(*Sim, *request, int) reply) func(*Sim, *request) reply {
	return func(s *Sim, r *request) reply {
		if s.kept.domains[r.pathID("domain")] == "" || r.who.Account != DefaultAccount {
			return notFound()
		}
		return handle(s, r, r.pathID("domain"))
	}
}

// onRecord gives handle the record's position.
func onRecord(handle func(*Sim, *request, int) reply) func(*Sim, *request) reply {
	return onDomain(func(s *Sim, r *request, domain int) reply {
		i := slices.IndexFunc(s.kept.records, func(have Record) bool { return have.DomainID == domain && have.ID == r.pathID("record") })
		if i < 0 {
			return notFound()
		}
		return handle(s, r, i)
	})
}

func (r Record) render() object {
	now := timestamp(time.Now())
	return object{
		"id": r.ID, "type": r.Type, "name": r.Name, "target": r.Target, "ttl_sec": r.TTL,
		"priority": 0, "weight": 0, "port": 0, "service": nil, "protocol": nil, "tag": nil, "created": now, "updated": now,
	}
}

func (s *Sim) listRecords(r *request, domain int) reply {
	own := slices.DeleteFunc(slices.Clone(s.kept.records), func(have Record) bool { return have.DomainID != domain })
	return page(r, own, fields[Record]{
		"name":   textField(func(r Record) string { return r.Name }),
		"type":   textField(func(r Record) string { return r.Type }),
		"target": textField(func(r Record) string { return r.Target }),
	}, Record.render)
}

// edited returns a record with the request's fields laid over it.
func (s *Sim) edited(r *request, record Record) (Record, reply) {
	body, refusal := decode[struct {
		Type   string `json:"type"`
		Name   string `json:"name"`
		Target string `json:"target"`
		TTL    int    `json:"ttl_sec"`
	}](r)
	record.Type, record.Name, record.Target = cmp.Or(record.Type, body.Type), cmp.Or(body.Name, record.Name), cmp.Or(body.Target, record.Target)
	i, _ := slices.BinarySearch(ttls, cmp.Or(body.TTL, record.TTL))
	record.TTL = ttls[min(i, len(ttls)-1)]
	address, _ := netip.ParseAddr(record.Target)
	clashes := func(other Record) bool {
		return other.ID != record.ID && other.DomainID == record.DomainID && other.Name == record.Name && (other.Type == "CNAME" || record.Type == "CNAME")
	}
	switch {
	case refusal.refused():
	case record.Type == "":
		refusal = invalid("type", "type is required")
	case record.Type == "A" && !address.Is4():
		refusal = invalid("target", "You have entered an invalid target. It must be a valid IPv4 address.")
	case slices.ContainsFunc(s.kept.records, clashes):
		refusal = invalid("name", "Record conflict - CNAMES must be unique")
	}
	return record, refusal
}

func (s *Sim) createRecord(r *request, domain int) reply {
	record, refusal := s.edited(r, Record{ID: s.nextID(), DomainID: domain})
	if refusal.refused() {
		return refusal
	}
	s.kept.records = append(s.kept.records, record)
	return ok(record.render())
}

func (s *Sim) updateRecord(r *request, i int) reply {
	record, refusal := s.edited(r, s.kept.records[i])
	if refusal.refused() {
		return refusal
	}
	if !r.ignored() {
		s.kept.records[i] = record
	}
	return ok(record.render())
}

func (s *Sim) deleteRecord(_ *request, i int) reply {
	s.kept.records = slices.Delete(s.kept.records, i, i+1)
	return ok(object{})
}
