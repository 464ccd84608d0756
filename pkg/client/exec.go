package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// streamSilence is how long a stream may say nothing. Servers write every few seconds.
const streamSilence = 20 * time.Second

// ExecTarget is an object, or else a label selector over machines.
type ExecTarget struct {
	Object   v1.Ref
	Selector string
}

// Exec runs a command on machines, at most once on each, and returns a result
// for every one, sorted by name. If the stream breaks, those without an answer
// are Unknown. The end of ctx ends the commands. Watch, if not nil, sees each event.
func (c *Client) Exec(ctx context.Context, target ExecTarget, in v1.ExecRequest, watch func(v1.ExecEvent)) ([]v1.ExecResult, error) {
	r := request{method: http.MethodPost, path: operationsRoot + "exec", query: url.Values{"labelSelector": {target.Selector}}, stream: true}
	if resource, ok := v1.FindResource(target.Object.Kind); ok {
		r.path, r.query = objectsRoot+resource.Plural+"/"+url.PathEscape(target.Object.Name)+"/exec", nil
	}
	r, err := r.withJSON(in)
	if err != nil {
		return nil, err
	}
	var machines []string
	started, results := map[string]bool{}, map[string]v1.ExecResult{}
	texts := map[string]string{} // A fleet's equal answers are kept once.
	err = readStream(ctx, c, r, func(e v1.ExecEvent) bool {
		machines, started[e.Started] = append(machines, e.Machines...), true
		if e.Result != nil {
			for _, s := range []*string{&e.Result.Stdout, &e.Result.Stderr} {
				if _, known := texts[*s]; !known {
					texts[*s] = strings.Clone(*s)
				}
				*s = texts[*s]
			}
			results[e.Result.Machine] = *e.Result
		}
		if watch != nil {
			watch(e)
		}
		return len(machines) == 0 || len(results) < len(machines)
	})
	if len(machines) == 0 {
		return nil, err
	}
	all := make([]v1.ExecResult, len(machines))
	for i, name := range machines {
		switch result, ok := results[name]; {
		case ok:
			all[i] = result
		case ctx.Err() == nil:
			all[i] = v1.ExecUnknown.On(name, fmt.Sprintf("%v; the command may have run, or be running", err))
		case started[name]:
			all[i] = v1.ExecInterrupted.On(name, "its agent is told to end the command")
		default:
			all[i] = v1.ExecInterrupted.On(name, "it had not been seen to start")
		}
	}
	return all, nil
}

// LogOptions choose what StreamLogs reads.
type LogOptions struct {
	// Unit names a systemd unit whose journal is wanted, in place of the agent's own output.
	Unit   string
	Follow bool
	// App asks for the application's output instead.
	App bool
}

// StreamLogs gives take whole lines as they come, until the logs end, ctx does, or take returns false.
func (c *Client) StreamLogs(ctx context.Context, machine string, o LogOptions, take func(lines string) bool) error {
	r := request{
		method: http.MethodGet, path: objectsRoot + "machines/" + url.PathEscape(machine) + "/logs/stream", stream: true,
		query: url.Values{"unit": {o.Unit}, "follow": {strconv.FormatBool(o.Follow)}},
	}
	if o.App {
		r.query.Set("app", "true")
	}
	return readLogs(ctx, c, r, machine, func(e v1.LogEvent) bool { return take(e.Text) })
}

func readLogs(ctx context.Context, c *Client, r request, machine string, take func(v1.LogEvent) bool) error {
	var failure string
	err := readStream(ctx, c, r, func(e v1.LogEvent) bool {
		failure = e.Error
		return (e.Text == "" && !e.Tail || take(e)) && !e.Done
	})
	if failure != "" {
		return fmt.Errorf("%s: %s", v1.Ref{Kind: v1.KindMachine, Name: machine}, failure)
	}
	return err
}

// readStream fails if the stream ends while take wants more.
func readStream[T v1.ExecEvent | v1.LogEvent](ctx context.Context, c *Client, r request, take func(T) (more bool)) error {
	resp, err := c.do(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for decoder := json.NewDecoder(resp.Body); ; {
		var event T
		silent := time.AfterFunc(streamSilence, func() { resp.Body.Close() })
		err := decoder.Decode(&event)
		silent.Stop()
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			return errors.New("the connection to the server was lost")
		case !take(event):
			return nil
		}
	}
}
