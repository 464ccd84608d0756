package api

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/skein-fleet/skein/controld/internal/agents/exec"
	"github.com/skein-fleet/skein/controld/internal/api/admit"
	"github.com/skein-fleet/skein/controld/internal/api/auth"
	"github.com/skein-fleet/skein/controld/internal/api/redact"
	"github.com/skein-fleet/skein/controld/internal/api/refuse"
	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/model/reason"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/agentproto"
	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// maxCommands bounds the commands that one server waits for, and so the output that it can hold.
const maxCommands = 2 * exec.MaxParallel

// execAudit is the record of one exec, with an entry for each object that it reaches.
type execAudit struct {
	User    string
	Command []string
	Reach   []reach
}

type reach struct {
	Object   v1.Ref
	Machines []string
}

// execOn runs a command on the machines of the object in the path.
func (s *Server) execOn(r *request) error {
	target, err := r.find(r.view)
	if err != nil {
		return err
	}
	machines := admit.MachinesOf(r.view, target)
	if len(machines) == 0 {
		return refuse.Conflict("%s has no machines", v1.RefOf(target))
	}
	return s.exec(r, machines, func(*v1.Machine) v1.Ref { return v1.RefOf(target) })
}

// execSelected runs a command on the machines that a label selector matches.
func (s *Server) execSelected(r *request) error {
	selector, err := labelSelector("the selector cannot be read", r.URL.Query().Get("labelSelector"))
	if err != nil {
		return err
	} else if selector.Empty() {
		return refuse.BadRequest("give a selector, or name a machine or a fleet")
	}
	machines := slices.DeleteFunc(state.Machines.List(r.view), func(m *v1.Machine) bool { return !selector.Matches(labels.Set(m.Labels)) })
	if len(machines) == 0 {
		return refuse.NotFound("no machine matches %.200q; see their labels with `skein get machines -o yaml`", selector)
	}
	return s.exec(r, machines, func(m *v1.Machine) v1.Ref { return state.FleetOf(m) })
}

func (s *Server) exec(r *request, machines []*v1.Machine, auditedOn func(*v1.Machine) v1.Ref) error {
	if r.URL.Query().Has("dryRun") {
		return refuse.BadRequest("exec has no dry run, and nothing was run; leave out dryRun")
	}
	if err := r.readBody(route{}); err != nil {
		return err
	}
	options, err := decode[v1.ExecRequest](r)
	if err != nil {
		return err
	}
	if options, err = exec.Complete(options); err != nil {
		return refuse.BadRequest("%v", err)
	}
	frozen := func() error {
		if why := state.ClusterOf(s.Node.Store.View()).Frozen; why != "" {
			return refuse.Conflict("the cluster is frozen (%s); run `skein cluster resume`, or use `skein ssh`", why)
		}
		return nil
	}
	if err := frozen(); err != nil {
		return err
	}
	places := int64(min(options.Parallel, len(machines)))
	if !s.commands.TryAcquire(places) {
		return apierrors.NewTooManyRequests("this server is running too many commands; wait for others to end, or lower --parallel", 1)
	}
	defer s.commands.Release(places)

	record := execAudit{User: r.user.Name, Command: options.Command}
	for _, m := range machines {
		i := slices.IndexFunc(record.Reach, func(e reach) bool { return e.Object == auditedOn(m) })
		if i < 0 {
			i, record.Reach = len(record.Reach), append(record.Reach, reach{Object: auditedOn(m)})
		}
		record.Reach[i].Machines = append(record.Reach[i].Machines, m.Name)
	}
	agents := s.Tasks.NewCaller()
	defer agents.Close()
	if _, err := s.recordExec(r.Context(), record); err != nil {
		r.w.Header().Set(v1.HeaderNotApplied, "true") // Whatever became of the record, nothing has run.
		return err
	}
	stream(s, r, func(ctx context.Context, emit func(v1.ExecEvent)) {
		exec.Run(ctx, agents, machines, options, frozen, emit)
	})
	return nil
}

func auditExec(ctx context.Context, loop *leader.Loop, record execAudit) (struct{}, error) {
	return struct{}{}, loop.Update(ctx, func(d *state.Draft) error {
		shown := text.Line(fmt.Sprintf("%q", redact.MaskSecrets(d, record.Command)), 400)
		for _, e := range record.Reach {
			where := fmt.Sprintf("on %s: %s", reason.Count(len(e.Machines), "machine"), reason.Names(e.Machines))
			entry := auditEntry(record.User, e.Object, "ran exec "+shown+" "+where)
			entry.Command = shown
			d.Audit(time.Now(), entry, record.User+" ran exec "+where)
		}
		return nil
	})
}

// unitName is systemd's alphabet, with the * of a pattern.
var unitName = regexp.MustCompile(`^[a-zA-Z0-9:_.@\\*][-a-zA-Z0-9:_.@\\*]{0,254}$`)

// streamLogs reads the output of an agent or its application, or a unit's journal.
func (s *Server) streamLogs(r *request) error {
	m, err := admit.Find(r.view, v1.Ref{Kind: v1.KindMachine, Name: r.PathValue("name")})
	if err != nil {
		return err
	}
	logs := agentproto.Logs{Unit: r.URL.Query().Get("unit"), Follow: r.flag("follow"), App: r.flag("app")}
	if logs.App && !auth.Includes(r.user.Role, v1.RoleOperator) {
		return refuse.Forbidden("user %s has the role %s, and an application's output needs operator; add --agent, or ask an admin", r.user.Name, r.user.Role)
	} else if logs.App && (logs.Unit != "" || m.(*v1.Machine).Spec.App == nil) {
		return refuse.BadRequest("%s has no application, or a unit is named too; leave out app", v1.RefOf(m))
	}
	if logs.Unit != "" && !auth.Includes(r.user.Role, v1.RoleOperator) { // A service can log anything.
		return refuse.Forbidden("user %s has the role %s, and a unit's journal needs operator; leave out --unit, or ask an admin", r.user.Name, r.user.Role)
	}
	if logs.Unit != "" && !unitName.MatchString(logs.Unit) {
		return refuse.BadRequest("%.100q is not a unit's name; write it like nginx or nginx.service", logs.Unit)
	}
	agents := s.Tasks.NewCaller()
	defer agents.Close()
	stream(s, r, func(ctx context.Context, emit func(v1.LogEvent)) {
		emit(v1.LogEvent{})
		err := agents.Do(ctx, string(m.GetUID()), agentproto.Task{Logs: &logs}, func(p agentproto.Piece) {
			emit(v1.LogEvent{Text: p.Stdout, Done: p.Done, Error: p.Error})
		})
		if errors.Is(err, exec.ErrTooOld) {
			emit(v1.LogEvent{Done: true, Error: string(v1.ExecAgentTooOld) + ": " + err.Error()})
		} else if rotation := state.Rotating(s.Node.Store.View()); errors.Is(err, exec.ErrLost) && rotation != nil && rotation.Status.Of == v1.RotatedCA {
			emit(v1.LogEvent{Done: true, Error: err.Error() + " while the CA is being rotated, for which each agent reconnects; run the command again"})
		} else if err != nil {
			emit(v1.LogEvent{Done: true, Error: err.Error()})
		}
	})
	return nil
}
