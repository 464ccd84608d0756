package linode_test

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

type verdict string

const (
	holds     verdict = "holds"
	opposite  verdict = "the other answer"
	unsettled verdict = "unsettled"
)

type finding struct {
	verdict verdict
	detail  string
}

// inquiry settles assumptions. Each is named as its field in linodesim.Switches or linodesim.KeptOptions.
type inquiry struct {
	*trial
	found map[string]finding

	setting     string
	vpcFirewall int
	// network is what the account accepts for a plain instance.
	network body
	// first runs sshd, for the NodeBalancer's check.
	first said
	// volume is the path of the one that first has, if any.
	volume string
}

// inquire returns an error if it could not begin, or may have left something behind.
func inquire(t *trial) (found map[string]finding, err error) {
	t.begin()
	q := &inquiry{trial: t, found: map[string]finding{}}
	defer func() { err = errors.Join(err, t.sweep()) }()
	if err := q.open(); err != nil {
		return q.found, err
	}
	for _, probe := range []func(){q.volumes, q.listings, q.tags, q.rateBudget, q.refusals, q.interfaces, q.addresses, q.records, q.nodesThenDelete} {
		if t.ctx.Err() == nil {
			probe()
		}
	}
	return q.found, t.ctx.Err()
}

func (q *inquiry) settle(name string, held bool, detail string) {
	if q.ctx.Err() != nil { // A wait that was cut short shows nothing.
		return
	}
	q.found[name] = finding{opposite, detail}
	if held {
		q.found[name] = finding{holds, detail}
	}
}

func (q *inquiry) leave(why string, names ...string) {
	for _, name := range names {
		q.found[name] = finding{unsettled, why}
	}
}

// accepted settles an assumption that Linode accepts a request. A refusal counts only if it has one of the words.
func (q *inquiry) accepted(name string, s said, words ...string) {
	if s.ok() || s.refused() && s.mentions(words...) {
		q.settle(name, s.ok(), s.String())
	} else {
		q.leave(s.String(), name)
	}
}

func (q *inquiry) create(suffix string, more ...body) said {
	return q.buy(q.token, instancesPath, q.nanode(suffix, more...))
}

func linodeInterfaces(each ...body) body {
	return body{"interface_generation": "linode", "interfaces": each}
}

var barePublic = body{"public": body{}, "firewall_id": -1}

func debian(password string) body { return body{"image": "linode/debian12", "root_pass": password} }

func strongPassword() string { return "aZ9-" + rand.Text() + rand.Text() }

func (q *inquiry) open() error {
	settings, defaults := q.get("/v4/account/settings"), q.get(firewallsPath+"/settings")
	if !settings.ok() || !defaults.ok() {
		return fmt.Errorf("reading the account's settings gave %s, and its default firewalls %s; use a token with every scope", settings, defaults)
	}
	q.setting, q.vpcFirewall = settings.Interfaces, defaults.Defaults["vpc_interface"]
	q.network = body{"interface_generation": "legacy_config", "private_ip": true, "firewall_id": -1}
	if q.setting == cloud.LinodeOnly {
		q.network = linodeInterfaces(barePublic)
	}
	if q.first = q.create("-a", q.network, debian(strongPassword())); !q.first.ok() {
		return fmt.Errorf("the first create gave %s", q.first)
	}
	if listing := q.find(body{"label": q.first.Label}); listing.ok() {
		q.settle("ListingLags", listing.lists(q.first.ID), "")
	}
	return nil
}

func (q *inquiry) listings() {
	q.accepted("LabelsIgnoreCase", q.create("-A", q.network), "unique")
	far := q.create("-far", q.network, body{"region": "us-iad"})
	var listing said
	both := func() bool {
		listing = q.find(body{"tags": q.name})
		return listing.lists(q.first.ID) && listing.lists(far.ID)
	}
	if !far.ok() || !q.await(both) {
		q.leave("two instances were not listed; the second create gave "+far.String(), "NewestFirst", "LooseTagFilter")
		return
	}
	q.settle("NewestFirst", slices.IsSortedFunc(listing.Data, func(a, b said) int { return cmp.Compare(a.ID, b.ID) }), "")
	if partial := q.find(body{"tags": q.name[:len(q.name)-1]}); partial.ok() {
		q.settle("LooseTagFilter", !partial.lists(far.ID), "")
	}
}

func (q *inquiry) firstPath() string { return fmt.Sprint(instancesPath, "/", q.first.ID) }

func (q *inquiry) tags() {
	tags := []string{q.name}
	for len(tags) < 20 {
		tags = append(tags, fmt.Sprint("skein-live-", len(tags)))
	}
	q.await(func() bool { return q.get(q.firstPath()).Status == "running" })
	q.accepted("TagLimit", q.send(q.token, http.MethodPut, q.firstPath(), body{"tags": tags}), "tag")
}

const noNarrowToken = "it takes a second token: set SKEIN_LIVE_NARROW_TOKEN_FILE"

func (q *inquiry) rateBudget() {
	if q.narrowToken == "" {
		q.leave(noNarrowToken, "SharedRateBudget")
		return
	}
	left := func(token string) (n int, window string) {
		s := q.send(token, http.MethodGet, q.firstPath(), nil)
		n, _ = strconv.Atoi(s.header.Get("X-RateLimit-Remaining"))
		return n, s.header.Get("X-RateLimit-Reset")
	}
	const others = 5
	q.leave("the rate headers did not count down", "SharedRateBudget")
	for range 3 { // A window may end meanwhile.
		before, window := left(q.token)
		for range others {
			left(q.narrowToken)
		}
		if after, same := left(q.token); same == window && after < before {
			q.settle("SharedRateBudget", before-after <= others, fmt.Sprintf("%d calls left, then %d", before, after))
			return
		}
	}
}

// refusals provokes those that cost nothing. A full region or account cannot be had on demand.
func (q *inquiry) refusals() {
	answers := []said{q.create("-weak", q.network, debian(strings.Repeat("a", 16)), body{"booted": false})}
	if q.setting != cloud.LegacyOnly {
		answers = append(answers, q.create("-bare", body{"interface_generation": "linode"}, debian(strongPassword())))
	}
	if slices.ContainsFunc(answers, func(s said) bool { return !s.ok() && !s.refused() }) {
		q.leave(fmt.Sprint(answers), "OtherRefusals")
		return
	}
	q.settle("OtherRefusals", !slices.ContainsFunc(answers, func(s said) bool { return s.code != http.StatusBadRequest }), fmt.Sprint(answers))
}

func (q *inquiry) interfaces() {
	if q.setting == cloud.LegacyOnly {
		q.leave("the account forbids Linode interfaces", "PrivateIPNeedsLegacy", "VPCInterfaceNeedsFirewall")
	} else {
		q.accepted("PrivateIPNeedsLegacy", q.create("-private", linodeInterfaces(barePublic), body{"private_ip": true}), "private")
	}
	vpc := q.buy(q.token, vpcsPath, body{"label": q.name, "region": "us-ord", "subnets": []body{{"label": q.name, "ipv4": "10.0.0.0/24"}}})
	if len(vpc.Subnets) == 0 {
		q.leave("creating a VPC gave "+vpc.String(), "VPCInterfaceNeedsFirewall", "AttachNeedsScopes")
		return
	}
	subnet := body{"subnet_id": vpc.Subnets[0].ID}
	if q.vpcFirewall != 0 {
		q.leave("the account has a default firewall for VPC interfaces", "VPCInterfaceNeedsFirewall")
	} else if q.setting != cloud.LegacyOnly {
		q.accepted("VPCInterfaceNeedsFirewall", q.create("-vpc", linodeInterfaces(body{"vpc": subnet})), "firewall")
	}

	if q.narrowToken == "" {
		q.leave(noNarrowToken, "AttachNeedsScopes")
		return
	}
	if has := q.send(q.narrowToken, http.MethodGet, "/v4/profile", nil).header.Get("X-OAuth-Scopes"); has != "linodes:read_write" {
		q.leave("the second token must have only linodes:read_write, and has "+has, "AttachNeedsScopes")
		return
	}
	firewall := q.buy(q.token, firewallsPath, body{"label": q.name, "rules": body{"inbound_policy": "DROP", "outbound_policy": "ACCEPT"}})
	if !firewall.ok() {
		q.leave("creating a firewall gave "+firewall.String(), "AttachNeedsScopes")
		return
	}
	attached := linodeInterfaces(body{"vpc": subnet, "firewall_id": firewall.ID})
	if q.setting != cloud.LinodeOnly {
		attached = body{"interface_generation": "legacy_config", "firewall_id": firewall.ID, "interfaces": []body{{"purpose": "vpc", "subnet_id": subnet["subnet_id"]}}}
	}
	q.accepted("AttachNeedsScopes", q.buy(q.narrowToken, instancesPath, q.nanode("-narrow", attached)), "authorized")
}

func (q *inquiry) node(in said, label string) body {
	host, _, _ := strings.Cut(in.IPv6, "/")
	if i := slices.IndexFunc(in.IPv4, func(ip string) bool { return strings.HasPrefix(ip, "192.168.") }); i >= 0 {
		host = in.IPv4[i]
	}
	return body{"label": label, "address": net.JoinHostPort(host, "22")}
}

// nodes returns the path of a port that has the first instance as a node, or nothing.
func (q *inquiry) nodes() string {
	give := func(s said) string {
		q.leave("setting up the NodeBalancer gave "+s.String(), "ConnectivityNeedsBeta", "UndefinedStaysOpen", "LowercaseUnknown",
			"NodesStayUnknown", "UncheckedNeverUp", "UniqueNodeAddresses", "NodesCrossRegions", "UDPRefusesMode", "NodesFollowInstance")
		return ""
	}
	nb := q.buy(q.token, balancersPath, body{"label": q.name, "region": "us-ord"})
	if !nb.ok() {
		return give(nb)
	}
	path := fmt.Sprint(balancersPath, "/", nb.ID)
	join := func(port int, protocol, check string, node body) (nodes string, s said) {
		if s = q.post(path+"/configs", body{"port": port, "protocol": protocol, "check": check}); !s.ok() {
			return "", s
		}
		nodes = fmt.Sprint(path, "/configs/", s.ID, "/nodes")
		return nodes, q.post(nodes, node)
	}
	checked, node := join(9001, "tcp", "connection", q.node(q.first, "checked"))
	if !node.ok() {
		return give(node)
	}
	if strings.EqualFold(node.Status, "unknown") {
		q.settle("LowercaseUnknown", node.Status == "Unknown", node.Status)
	}
	status := func(nodes string, done func(string) bool) (last string, took time.Duration) {
		began := time.Now()
		q.await(func() bool {
			if listing := q.get(nodes); len(listing.Data) > 0 {
				last = listing.Data[0].Status
			}
			return done(last)
		})
		return last, time.Since(began).Round(time.Second)
	}
	if last, took := status(checked, func(s string) bool { return s == cloud.NodeUp || s == cloud.NodeDown }); last != "" {
		q.settle("NodesStayUnknown", took <= 30*time.Second, fmt.Sprintf("%s after %s", last, took))
	}
	if unchecked, node := join(9002, "tcp", "none", q.node(q.first, "unchecked")); node.ok() {
		last, took := status(unchecked, func(s string) bool { return s == cloud.NodeUp })
		q.settle("UncheckedNeverUp", last == cloud.NodeUp, fmt.Sprintf("%s after %s", last, took))
	}

	stable, beta := q.get(path), q.get(strings.Replace(path, "/v4/", "/v4beta/", 1))
	if shown := cmp.Or(stable.Connectivity, beta.Connectivity); stable.ok() && shown != "" {
		q.settle("ConnectivityNeedsBeta", stable.Connectivity != "", "")
		q.settle("UndefinedStaysOpen", shown != "undefined", shown)
	}
	q.accepted("UniqueNodeAddresses", q.post(checked, q.node(q.first, "again")), "address", "exists")
	if far := q.find(body{"label": q.name + "-far"}); len(far.Data) == 1 {
		if s := q.post(checked, q.node(far.Data[0], "far")); s.ok() || s.refused() {
			q.settle("NodesCrossRegions", s.refused(), s.String())
		}
	}
	withMode := q.node(q.first, "udp")
	withMode["mode"] = cloud.ModeAccept
	_, s := join(9003, "udp", "none", withMode)
	q.accepted("UDPRefusesMode", s, "mode")
	return checked
}

func (q *inquiry) nodesThenDelete() {
	nodes := q.nodes()
	if s := q.send(q.token, http.MethodDelete, q.firstPath(), nil); !s.ok() {
		q.leave("the delete gave "+s.String(), "DeletedStaysVisible", "DeletedLabelLingers", "NodesFollowInstance")
		return
	}
	gone := func() bool { return q.get(q.firstPath()).code == http.StatusNotFound }
	if s := q.get(q.firstPath()); s.ok() || s.code == http.StatusNotFound {
		q.settle("DeletedStaysVisible", !s.ok(), s.Status)
	}
	if !q.await(gone) {
		q.leave("the deleted instance did not go", "DeletedLabelLingers", "NodesFollowInstance")
		return
	}
	q.volumeAfterDelete()
	q.accepted("DeletedLabelLingers", q.create("-a", q.network), "unique")
	if nodes == "" {
		return
	}
	if listing := q.get(nodes); listing.ok() {
		q.settle("NodesFollowInstance", slices.ContainsFunc(listing.Data, func(n said) bool { return n.Label == "checked" }), "")
	}
}
