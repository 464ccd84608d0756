// Package analysis decides whether a canary has passed its checks.
//
// Only time in which every check had a value within its limits counts. The count
// is stored in steps, so a new leader goes on from the last step, and trusts
// nothing that happened while nobody watched.
package analysis

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/model/revision"
	"github.com/skein-fleet/skein/controld/internal/plan"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

const (
	// The count and the checks' values are stored once a step: a tenth of the analysis, or longestStep if that is less.
	steps       = 10
	longestStep = 5 * time.Second
	// firstScrape is how long a new machine may take to have data before that is trouble.
	firstScrape = 2 * time.Minute
)

// Judgement is where an analysis stands after one look.
type Judgement struct {
	plan.Notes
	Status *v1.AnalysisStatus
}

// Standing returns the stored status if it still speaks for the owner's spec, and otherwise nil.
func Standing(owner v1.Owner, stored *v1.AnalysisStatus) *v1.AnalysisStatus {
	if a := v1.AnalysisOf(owner); stored == nil || a == nil || stored.Spec != revision.Hash(a) {
		return nil
	}
	return stored
}

// Judge looks at a canary that is in place. Before is what Standing gave, and is nil or running.
func Judge(w *plan.World, owner v1.Owner, before *v1.AnalysisStatus, canary []string) (j Judgement) {
	a := v1.AnalysisOf(owner)
	s := &v1.AnalysisStatus{Verdict: v1.VerdictRunning, Canary: canary, Spec: revision.Hash(a), StartedAt: metav1.NewMicroTime(w.Now)}
	if before != nil && slices.Equal(before.Canary, canary) {
		*s = *before
	}
	j.Status = s
	l := look(w, owner, s)
	j.Awaits = l.subjects
	j.WakeBy(w.Now.Add(w.Heartbeat))
	switch {
	case l.breach != "":
		s.Verdict, s.Message = v1.VerdictFailed, l.breach
	case l.missing != "":
		j.goWithout(w, owner, l.missing)
	default:
		j.count(w, owner, l)
	}
	return j
}

func (j *Judgement) goWithout(w *plan.World, owner v1.Owner, missing string) {
	s, span, deadline := j.Status, v1.AnalysisOf(owner).For, owner.RolloutSpec().ProgressDeadline
	if s.CountedAt = (metav1.MicroTime{}); s.MissingSince.IsZero() {
		s.MissingSince = metav1.NewMicroTime(w.Now)
	}
	s.Message = missing
	until := "every check has data, or progressDeadline (" + deadline.String() + ") fails the canary"
	failsAt := plan.Latest(s.StartedAt.Time, w.TermStart).Add(max(deadline.Std(), staleAfter(w)) + s.Watched.Std())
	switch {
	case j.Passed(w.Now, plan.Latest(failsAt, w.Stall.To.Add(staleAfter(w)))):
		s.Verdict, s.Message = v1.VerdictFailed, fmt.Sprintf("the canary could not be judged within progressDeadline (%s): %s", deadline, missing)
	case j.Passed(w.Now, s.MissingSince.Add(max(min(firstScrape, span.Std()), w.Silence()))):
		j.Trouble(reason.AnalysisNoData, missing, until)
	default:
		j.Wait(reason.Analysing, missing, until)
	}
}

func (j *Judgement) count(w *plan.World, owner v1.Owner, l sight) {
	s, span := j.Status, v1.AnalysisOf(owner).For
	values := strings.Join(l.values, ", ")
	switch counted := s.CountedAt.Time; {
	case counted.Before(w.TermStart):
		s.CountedAt, s.MissingSince, s.Message = metav1.NewMicroTime(plan.Latest(l.at, w.HearingSince())), metav1.MicroTime{}, values
	case counted.Before(w.Stall.To) && w.Stall.From.Before(w.Stall.To): // The time before a pause counts, and the pause does not.
		s.Watched, s.CountedAt = s.Watched+v1.Duration(max(0, w.Stall.From.Sub(counted)).Truncate(time.Second)), metav1.NewMicroTime(w.Stall.To)
	}
	// People read the count, so it grows by whole seconds. The rest is left for the next step.
	more := l.at.Sub(s.CountedAt.Time)
	switch whole := more.Truncate(time.Second); {
	case more >= (span - s.Watched).Std():
		s.Watched, s.CountedAt, s.Message = span, metav1.NewMicroTime(l.at), values
	case whole > 0 && whole >= min(span.Std()/steps, longestStep):
		s.Watched, s.CountedAt, s.Message = s.Watched+v1.Duration(whole), metav1.NewMicroTime(s.CountedAt.Add(whole)), values
	}
	if s.Watched >= span {
		s.Verdict = v1.VerdictPassed
		j.Note(owner, reason.AnalysisPassed, "the canary of revision %d passed its checks for %s: %s", owner.OwnerStatus().Revision, span, values)
		return
	}
	j.Wait(reason.Analysing, fmt.Sprintf("the canary has passed its checks for %s of %s: %s", s.Watched, span, s.Message), "that time is up, or a check fails")
}

// sight is what the checks' last readings say.
type sight struct {
	subjects []plan.Subject
	// breach and missing describe the first check that is beyond a limit, and the first without data.
	breach, missing string
	values          []string
	// at is the time of the oldest reading.
	at time.Time
}

// staleAfter allows for a slow query, and the wait for the next one.
func staleAfter(w *plan.World) time.Duration { return w.Silence() + w.Heartbeat + 2*time.Second }

func look(w *plan.World, owner v1.Owner, s *v1.AnalysisStatus) (l sight) {
	l.at = w.Now
	first := func(into *string, format string, args ...any) {
		if *into == "" {
			*into = fmt.Sprintf(format, args...)
		}
	}
	for _, c := range v1.AnalysisOf(owner).Checks {
		subject := subjectOf(owner, s, c)
		l.subjects = append(l.subjects, subject)
		switch r, asked := w.Totals[subject]; {
		case !asked || w.Now.Sub(r.At) > staleAfter(w):
			first(&l.missing, "check %s has no data yet", c.Name)
		case r.Err != "":
			first(&l.missing, "check %s has no data: %s", c.Name, r.Err)
		case math.IsNaN(r.Value) || math.IsInf(r.Value, 0):
			first(&l.missing, "check %s has no data: the query gives %v", c.Name, r.Value)
		case c.Max != nil && r.Value > *c.Max:
			first(&l.breach, "check %s of the canary is %s, above its max of %s", c.Name, apart(r.Value, *c.Max), exact(*c.Max))
		case c.Min != nil && r.Value < *c.Min:
			first(&l.breach, "check %s of the canary is %s, below its min of %s", c.Name, apart(r.Value, *c.Min), exact(*c.Min))
		default:
			if l.values = append(l.values, c.Name+" is "+exact(rounded(r.Value))); r.At.Before(l.at) {
				l.at = r.At
			}
		}
	}
	return l
}

func exact(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func rounded(value float64) float64 {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 6, 64), 64)
	return short
}

// apart rounds a value, unless that would hide which side of the limit it is on.
func apart(value, limit float64) string {
	if short := rounded(value); short != limit && short > limit == (value > limit) {
		return exact(short)
	}
	return exact(value)
}
