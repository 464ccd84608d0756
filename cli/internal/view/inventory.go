package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Host is a machine that can be reached.
type Host struct {
	Name    string
	Address string
	// Facts have names that are valid as Ansible variables and Prometheus labels.
	Facts map[string]string
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_]`)

// Hosts returns the machines that have an address and are not on their way out, in the order of
// v1.ListOrder. A machine without a private address has its VPC address in place of one.
func Hosts(machines []*v1.Machine, private bool) []Host {
	var hosts []Host
	for _, m := range slices.SortedFunc(slices.Values(machines), v1.ListOrder) {
		instance := m.Status.Instance
		address := instance.PublicIPv4
		if private {
			address = cmp.Or(instance.PrivateIP, instance.VPCAddress)
		}
		if address == "" || instance.Gone || m.Status.Phase == v1.PhaseDeleting {
			continue
		}
		facts := map[string]string{
			"machine":     m.Name,
			"instance_id": strconv.Itoa(instance.ID),
			"phase":       string(m.Status.Phase),
			"ready":       strconv.FormatBool(meta.IsStatusConditionTrue(m.Status.Conditions, v1.ConditionReady)),
		}
		if l := m.Spec.ProviderSpec.Value; l != nil {
			facts["region"], facts["type"] = l.Region, m.Type()
		}
		if m.Spec.FailureDomain != "" {
			facts["region"] = m.Spec.FailureDomain
		}
		maps.DeleteFunc(facts, func(_, value string) bool { return value == "" })
		addLabels(facts, m.Labels)
		hosts = append(hosts, Host{Name: m.Name, Address: address, Facts: facts})
	}
	return hosts
}

// addLabels numbers the labels whose names become the same, such as app-tier and app.tier.
// One that needs no change keeps its name, and the rest go by the alphabet.
func addLabels(facts, labels map[string]string) {
	changes := func(key string) int { return min(len(notInName.FindString(key)), 1) }
	for _, key := range slices.SortedFunc(maps.Keys(labels), func(a, b string) int { return cmp.Or(changes(a)-changes(b), cmp.Compare(a, b)) }) {
		plain := "label_" + notInName.ReplaceAllString(key, "_")
		if key == v1.LabelPool || key == v1.LabelDeployment || key == v1.LabelSet {
			plain = key[len(v1.Group)+1:]
		}
		for n, name := 2, plain; ; n, name = n+1, fmt.Sprint(plain, "_", n) {
			if _, taken := facts[name]; !taken {
				facts[name] = labels[key]
				break
			}
		}
	}
}

// AnsibleGroup is a group in the form that Ansible's YAML inventory reads, from JSON too.
type AnsibleGroup struct {
	Hosts    ansibleHosts            `json:"hosts"`
	Children map[string]AnsibleGroup `json:"children,omitempty"`
}

// ansibleHosts is an object that keeps its order, since Ansible numbers a group's hosts as they are written.
type ansibleHosts []map[string]map[string]string

func (hosts ansibleHosts) MarshalJSON() ([]byte, error) {
	out := []byte("{")
	for i, host := range hosts {
		object, err := json.Marshal(host)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, object[1:len(object)-1]...)
	}
	return append(out, '}'), nil
}

// Ansible returns an inventory with a group for each owner, region, type and label.
func Ansible(hosts []Host) map[string]AnsibleGroup {
	all := AnsibleGroup{Children: map[string]AnsibleGroup{}}
	for _, h := range hosts {
		vars, groups := map[string]string{"ansible_host": h.Address}, map[string]bool{}
		for name, value := range h.Facts {
			if vars["skein_"+name] = value; name != "machine" && name != "instance_id" && value != "" {
				groups[notInName.ReplaceAllString(name+"_"+value, "_")] = true
			}
		}
		for group := range groups {
			all.Children[group] = AnsibleGroup{Hosts: append(all.Children[group].Hosts, map[string]map[string]string{h.Name: {}})}
		}
		all.Hosts = append(all.Hosts, map[string]map[string]string{h.Name: vars})
	}
	return map[string]AnsibleGroup{"all": all}
}

// TargetGroup is one entry of Prometheus' file-based service discovery.
type TargetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

// Prometheus returns a target for each host.
func Prometheus(hosts []Host, port int) []TargetGroup {
	groups := []TargetGroup{}
	for _, h := range hosts {
		labels := map[string]string{}
		for name, value := range h.Facts {
			// A label that changes would start new series, so these are only for relabelling.
			if name == "phase" || name == "ready" || name == "set" {
				labels["__meta_skein_"+name] = value
			} else {
				labels["skein_"+name] = value
			}
		}
		groups = append(groups, TargetGroup{Targets: []string{net.JoinHostPort(h.Address, strconv.Itoa(port))}, Labels: labels})
	}
	return groups
}
