package linode_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	instancesPath = "/v4/linode/instances"
	balancersPath = "/v4/nodebalancers"
	vpcsPath      = "/v4/vpcs"
	firewallsPath = "/v4/networking/firewalls"
	volumesPath   = "/v4/volumes"
	addressesPath = "/v4/networking/reserved/ips"

	// mostInstances is what the live test's price allows a trial.
	mostInstances = 10
	trialPoll     = 3 * time.Second
	// trialPatience bounds each wait, and is how long a create of unknown outcome may take to show.
	trialPatience = 4 * time.Minute
)

type body = map[string]any

// trial puts questions to an account. It goes around the adapter, whose job is
// to hide the answers. All that it makes has its name as a tag, or at the start of its label.
type trial struct {
	ctx        context.Context
	web        *http.Client
	url, token string
	// narrowToken is the same user's, with only linodes:read_write. It may be empty.
	narrowToken string
	// domain is the id of one in which it may make a record. It may be empty.
	domain string

	name string
	// made holds the path of each thing that is known to exist.
	made map[string]bool
	// bought holds the path of each collection in which something may have been made.
	bought    []string
	instances int
	unclearAt time.Time // of the last create that may have made something unseen
}

// said is an answer, with the fields of every kind of thing that a trial reads.
type said struct {
	code   int
	header http.Header

	ID                    int
	Label, Status, IPv6   string
	IPv4                  []string
	Connectivity          string             `json:"backend_connectivity"`
	Interfaces            string             `json:"interfaces_for_new_linodes"`
	Defaults              map[string]int     `json:"default_firewall_ids"`
	Subnets               []struct{ ID int } `json:"subnets"`
	Errors                []struct{ Field, Reason string }
	Data                  []said
	Pages                 int
	Address, Name, Target string
	Tags                  []string
	InstanceID            int   `json:"linode_id"`
	IOReady               *bool `json:"io_ready"`
}

// key is what follows a collection's path to name the thing.
func (s said) key() string {
	if s.ID == 0 {
		return s.Address
	}
	return fmt.Sprint(s.ID)
}

func (s said) ok() bool { return s.code == http.StatusOK }

func (s said) refused() bool {
	return len(s.Errors) > 0 && s.code >= 400 && s.code < 500 && s.code != http.StatusRequestTimeout && !s.mentions("try again", "busy")
}

func (s said) String() string {
	text := fmt.Sprint(s.code)
	for _, e := range s.Errors {
		text += fmt.Sprintf(" %q", strings.TrimPrefix(e.Field+": "+e.Reason, ": "))
	}
	return text
}

func (s said) mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(s.String()), word) })
}

func (s said) lists(id int) bool {
	return slices.ContainsFunc(s.Data, func(item said) bool { return item.ID == id })
}

func noAnswer(err error) said {
	return said{Errors: []struct{ Field, Reason string }{{Reason: err.Error()}}}
}

// send waits out a rate limit. The content of a GET is its filter.
func (t *trial) send(token, method, path string, content body) (s said) {
	t.await(func() bool {
		s = t.sendOnce(token, method, path, content)
		return s.code != http.StatusTooManyRequests
	})
	return s
}

func (t *trial) sendOnce(token, method, path string, content body) said {
	encoded, _ := json.Marshal(content)
	header := http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "User-Agent": {"skein-live-test"}}
	var payload io.Reader
	if content != nil && method == http.MethodGet {
		header.Set("X-Filter", string(encoded))
	} else if content != nil {
		payload = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(t.ctx, method, t.url+path, payload)
	if err != nil {
		return noAnswer(err)
	}
	request.Header = header
	response, err := t.web.Do(request)
	if err != nil {
		return noAnswer(err)
	}
	defer response.Body.Close()
	s := said{code: response.StatusCode, header: response.Header}
	// A field may have another type in another kind of thing, as a NodeBalancer's ipv4 does.
	if err := json.NewDecoder(response.Body).Decode(&s); err != nil {
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); !mistyped {
			return noAnswer(fmt.Errorf("%s: %w", response.Status, err))
		}
	}
	return s
}

func (t *trial) get(path string) said { return t.send(t.token, http.MethodGet, path, nil) }

func (t *trial) find(filter body) said { return t.send(t.token, http.MethodGet, instancesPath, filter) }

func (t *trial) post(path string, content body) said {
	return t.send(t.token, http.MethodPost, path, content)
}

// await reports whether done came true in time.
func (t *trial) await(done func() bool) bool {
	for end := time.Now().Add(trialPatience); !done(); {
		select {
		case <-t.ctx.Done():
			return false
		case <-time.After(trialPoll):
		}
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

// buy creates something that sweep must delete.
func (t *trial) buy(token, path string, content body) said {
	if path == instancesPath && t.instances == mostInstances {
		return noAnswer(errors.New("another instance would exceed the stated price"))
	}
	s := t.send(token, http.MethodPost, path, content)
	if !s.refused() && !slices.Contains(t.bought, path) {
		t.bought = append(t.bought, path)
	}
	if path == instancesPath && !s.refused() {
		t.instances++
	}
	if s.ok() && s.key() == "" {
		s = noAnswer(errors.New("the answer has no id"))
	}
	if s.ok() {
		t.made[path+"/"+s.key()] = true
	} else if !s.refused() {
		t.unclearAt = time.Now()
	}
	return s
}

// nanode describes an instance with no disk, which never boots.
func (t *trial) nanode(suffix string, more ...body) body {
	b := body{"label": t.name + suffix, "region": "us-ord", "type": "g6-nanode-1", "tags": []string{t.name}}
	for _, m := range more {
		maps.Copy(b, m)
	}
	return b
}

func (t *trial) begin() {
	t.name, t.made = "skein-live-"+strings.ToLower(rand.Text()[:10]), map[string]bool{}
}

// sweep deletes all that the trial made. It also goes by the labels, since a
// create that failed may have made something.
func (t *trial) sweep() error {
	t.ctx = context.WithoutCancel(t.ctx)
	clean := func() bool {
		sure := time.Since(t.unclearAt) > trialPatience
		for _, path := range t.bought {
			for page, pages := 1, 1; page <= pages; page++ {
				listing := t.get(fmt.Sprintf("%s?page_size=500&page=%d", path, page))
				pages, sure = listing.Pages, sure && (listing.ok() || t.unclearAt.IsZero())
				for _, item := range listing.Data {
					if strings.HasPrefix(strings.ToLower(item.Label+item.Name), t.name) || slices.Contains(item.Tags, t.name) {
						t.made[path+"/"+item.key()] = true
					}
				}
			}
		}
		maps.DeleteFunc(t.made, func(path string, _ bool) bool {
			s := t.send(t.token, http.MethodDelete, path, nil)
			return s.code == http.StatusNotFound
		})
		return sure && len(t.made) == 0
	}
	for range 2 { // The first may be spent waiting for such a create to show.
		if t.await(clean) {
			return nil
		}
	}
	return fmt.Errorf("check by hand that no instance, NodeBalancer, VPC, firewall, volume, address or record named or tagged %s… is left; these would not go: %v",
		t.name, slices.Sorted(maps.Keys(t.made)))
}
