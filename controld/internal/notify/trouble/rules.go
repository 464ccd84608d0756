// Package trouble decides when trouble has begun and when it has ended, and records both as Events.
//
// Trouble is any wait that needs an operator, on any object. A new kind needs
// nothing here, unless it is an exception: then it gets a row in rules. What has
// been recorded is stored, so a new leader repeats no beginning and loses no end.
// Which notifier hears of it is package backlog's to say.
package trouble

import (
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
)

// Pace says how soon trouble is recorded as an Event, and told to notifiers.
type Pace int

// The paces. All but Decided and Once end only after a spell of quiet.
const (
	// Lasting trouble is recorded and told once it has held for three heartbeats.
	Lasting Pace = iota
	// Noted trouble is recorded at once, and told once it has lasted.
	Noted
	// Prompt trouble took its time to be found, so it is recorded and told at once.
	Prompt
	// Decided trouble is a stored fact that cannot flicker, so its end is told at once too.
	Decided
	// Once is for an Event that needs an operator and has no end, since no wait stands for it.
	Once
)

// Rule is how one reason differs from the usual.
type Rule struct {
	Pace Pace
	// Shared trouble is the cluster's, however many objects wait because of it. Every notifier hears of it.
	Shared bool
	// Cluster is Shared, but only for the notifiers that follow every fleet.
	Cluster bool
	// Stops is true if it is news of a rollout too.
	Stops bool
	// watched is true if a machine still reports it during a freeze.
	watched bool
	// began and ended are the reasons of its Events, if not its own and Resolved.
	began, ended reason.Reason
	// sequel is added to the message of its end.
	sequel string
}

var rules = map[reason.Reason]Rule{
	reason.CheckFailing:       {Pace: Noted, watched: true},
	reason.Silent:             {Pace: Prompt, watched: true, began: reason.AgentSilent},
	reason.AppCrashing:        {Pace: Prompt, watched: true},
	reason.AppFailed:          {Pace: Prompt, watched: true},
	reason.JobFailed:          {Pace: Prompt, watched: true},
	reason.JobUnknown:         {Pace: Prompt, watched: true},
	reason.JobMissed:          {Pace: Prompt, watched: true},
	reason.ImageGone:          {Pace: Decided},
	reason.ImageDenied:        {Pace: Decided},
	reason.InstanceGone:       {Pace: Prompt},
	reason.UpgradeFailed:      {Pace: Prompt},
	reason.PlannerFailed:      {Pace: Prompt},
	reason.ReplacementStopped: {Pace: Prompt, ended: reason.ReplacementResumed, sequel: "unhealthy machines are replaced again, and every replaceAfter timer started over"},

	reason.UpdateFailed:             {Pace: Prompt, Stops: true},
	reason.MachineFailed:            {Pace: Prompt, Stops: true},
	reason.CreatesStopped:           {Pace: Prompt, Stops: true},
	reason.ProgressDeadlineExceeded: {Pace: Prompt, Stops: true},
	reason.AnalysisFailed:           {Pace: Prompt, Stops: true},
	reason.AfterUndone:              {Pace: Prompt, Stops: true},
	reason.DiskFull:                 {Pace: Prompt, Stops: true},
	reason.FetchFailed:              {Pace: Prompt, Stops: true},
	reason.ReleaseFailed:            {Pace: Prompt, Stops: true},
	reason.ReleaseUnknown:           {Pace: Prompt, Stops: true},
	reason.RolledBack:               {Pace: Decided, Stops: true},

	reason.Frozen:                     {Pace: Decided, Shared: true},
	reason.LeaderStarved:              {Shared: true},
	reason.Reason(cloud.BadToken):     {Shared: true},
	reason.Reason(cloud.MissingScope): {Shared: true},
	reason.Reason(cloud.WrongAccount): {Shared: true},
	reason.Reason(cloud.RateLimited):  {Shared: true},
	reason.Reason(cloud.Unreachable):  {Shared: true},
	reason.Reason(cloud.Outage):       {Shared: true},

	reason.TokenExpiring:    {Cluster: true},
	reason.KeyNotCopied:     {Pace: Decided},
	reason.BackupFailed:     {Pace: Decided, ended: reason.BackupsResumed},
	reason.BackupOverdue:    {Pace: Decided, ended: reason.BackupCaughtUp},
	reason.BackupIncomplete: {Pace: Decided},

	reason.FailedStart:          {Pace: Once},
	reason.DrainWaived:          {Pace: Once},
	reason.CutOff:               {Pace: Once},
	reason.SecondAgent:          {Pace: Once},
	reason.SecondEnrolment:      {Pace: Once},
	reason.StrayInstance:        {Pace: Once},
	reason.PlacementGroupKept:   {Pace: Once},
	reason.AgentAhead:           {Pace: Once},
	reason.ServersTooOld:        {Pace: Once},
	reason.Restored:             {Pace: Once},
	reason.Recovered:            {Pace: Once},
	reason.NotificationRefused:  {Pace: Once},
	reason.NotificationsDropped: {Pace: Once},
}

// RuleOf returns the rule of a wait's or an Event's reason.
func RuleOf(why string) Rule { return rules[reason.Reason(why)] }

// begunBy returns the reason of the trouble whose beginning an Event with this reason records.
func begunBy(event string) string {
	for why, rule := range rules {
		if rule.began.Is(event) {
			return string(why)
		}
	}
	return event
}
