// Package preflight judges the description of an instance against what Linode
// has said of its catalog and the account, before anything is paid for.
//
// Admission refuses what fails here, and `skein doctor` reports all of it. It
// does no I/O. To add a check, add a function to the list in Judge, and what it
// must look up to Ask.
package preflight

import (
	"fmt"

	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Facts are Linode's answers.
type Facts struct {
	Catalog cloud.Seen[*cloud.Catalog]
	// Survey answers what Ask returned for the descriptions that are judged.
	Survey cloud.Seen[*cloud.Survey]
}

// Finding is about one field of a description.
type Finding struct {
	v1.Finding
	// Field is its path within the description.
	Field string
}

// Sentence gives the cause and the next step as one text.
func (f Finding) Sentence() string { return f.Message + "; " + f.NextStep }

// Judge checks one description, whose region may be left open.
func Judge(v *v1.Linode, facts Facts) []Finding {
	r := &Report{}
	for _, check := range []func(*Report, *v1.Linode, Facts){offers, interfaces, balancers, firewall, subnet, users} {
		check(r, v, facts)
	}
	return r.Findings
}

// Ask returns what must be looked up to judge the descriptions.
func Ask(values ...*v1.Linode) *cloud.Question {
	q := &cloud.Question{}
	for _, v := range values {
		for _, nb := range v.NodeBalancers {
			q.Balancers = append(q.Balancers, cloud.Balancer{ID: nb.ID, ConfigID: nb.ConfigID})
		}
		if v.FirewallID != 0 {
			q.Firewalls = append(q.Firewalls, v.FirewallID)
		}
		if v.VPC != nil {
			q.Subnets = append(q.Subnets, v.VPC.SubnetID)
		}
		q.Users = append(q.Users, v.AuthorizedUsers...)
	}
	return q
}

func network(v *v1.Linode) cloud.Network {
	return cloud.Network{PrivateIP: revision.IsSet(v.PrivateIP), Firewall: v.FirewallID != 0, VPC: v.VPC != nil, NAT: v.VPC != nil && v.VPC.NAT1To1}
}

// Report gathers findings.
type Report struct{ Findings []Finding }

// Topic adds the findings of one check of one field to a Report.
type Topic struct {
	report       *Report
	check, field string
}

// On begins a topic. Field may be empty.
func (r *Report) On(check, field string) Topic { return Topic{r, check, field} }

func (t Topic) add(result v1.FindingResult, message, next string) {
	t.report.Findings = append(t.report.Findings, Finding{v1.Finding{Check: t.check, Result: result, Message: message, NextStep: next}, t.field})
}

// Pass records that all is well.
func (t Topic) Pass(format string, args ...any) {
	t.add(v1.FindingPassed, fmt.Sprintf(format, args...), "")
}

// Warn records something that may be meant.
func (t Topic) Warn(message, next string) { t.add(v1.FindingWarning, message, next) }

// Fail records something that cannot work.
func (t Topic) Fail(message, next string) { t.add(v1.FindingFailed, message, next) }

// Unknown records something that was not checked.
func (t Topic) Unknown(message, next string) { t.add(v1.FindingUnknown, message, next) }

// Unasked records that a failed read left something unchecked.
func (t Topic) Unasked(what string, err *cloud.Error) {
	if err.Fault == cloud.MissingScope {
		t.Unknown(what+" could not be checked: "+err.Reason, "use a token that may read it, or look in Cloud Manager")
		return
	}
	next := "run `skein doctor` once Linode answers"
	if err.Fault == cloud.BadToken || err.Fault == cloud.WrongAccount {
		next = "replace the token, then run `skein doctor`"
	}
	t.Unknown(what+" could not be checked, because Linode could not be asked: "+err.Reason, next)
}

// Surveyed returns one answer of the survey, or why there was no survey.
func Surveyed[T any](facts Facts, pick func(*cloud.Survey) cloud.Seen[T]) cloud.Seen[T] {
	if err := facts.Survey.Err; err != nil {
		if err.Fault == cloud.NotFound { // It says nothing of any one thing.
			err = &cloud.Error{Fault: cloud.Outage, Reason: err.Reason}
		}
		return cloud.Seen[T]{Err: err}
	}
	return pick(facts.Survey.Value)
}
