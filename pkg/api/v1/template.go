package v1

import "github.com/skein-fleet/skein/pkg/api/host"

// Template describes the machines of an owner.
type Template struct {
	// Metadata is copied to each machine.
	Metadata TemplateMeta `json:"metadata,omitzero"`
	// Spec describes each machine.
	Spec TemplateSpec `json:"spec"`
}

// TemplateMeta is copied to machines.
type TemplateMeta struct {
	// Labels reach every machine, old revisions too.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations, such as delete hooks, are given to new machines.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// The parts of a template. Package host describes each.
//
//revive:disable:exported
type (
	TemplateSpec   = host.TemplateSpec
	ProviderSpec   = host.ProviderSpec
	ProviderSource = host.ProviderSource
	NameRef        = host.NameRef
	Linode         = host.Linode
	LinodeSettings = host.LinodeSettings
	VPC            = host.VPC
	NodeBalancer   = host.NodeBalancer
	Drain          = host.Drain
	OnTimeout      = host.OnTimeout
	Config         = host.Config
	App            = host.App
	SecretFile     = host.SecretFile
	OnChange       = host.OnChange
)

// The policies of a drain that times out, and of a Secret that changes.
const (
	OnTimeoutDeleteIfLost = host.OnTimeoutDeleteIfLost
	OnTimeoutHold         = host.OnTimeoutHold
	OnTimeoutDelete       = host.OnTimeoutDelete
	OnChangeRewrite       = host.OnChangeRewrite
	OnChangeRoll          = host.OnChangeRoll
)
