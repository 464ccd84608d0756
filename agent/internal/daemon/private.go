package daemon

import (
	"github.com/skein-fleet/skein/agent/internal/output"
	"github.com/skein-fleet/skein/internal/agentproto"
)

// private is what orders hold of Secrets, apart from files. It is never saved with them.
type private struct {
	variables agentproto.Variables
	ofRuns    map[string]agentproto.Variables
	// logins are by digest.
	logins map[string]*agentproto.Login
}

// takePrivate moves the values out of orders, and has the log mask them.
func takePrivate(orders *agentproto.Orders, log *output.Log) private {
	p := private{orders.Variables, map[string]agentproto.Variables{}, map[string]*agentproto.Login{}}
	hideVariables(p.variables, log)
	orders.Variables = nil
	for i := range orders.Runs {
		run := &orders.Runs[i]
		hideVariables(run.Variables, log)
		p.ofRuns[run.ID], run.Variables = run.Variables, nil
	}
	for i := range orders.Fetch {
		if artifact := &orders.Fetch[i]; artifact.Login != nil {
			log.HideValues(artifact.Login.Password)
			p.logins[artifact.Digest], artifact.Login = artifact.Login, nil
		}
	}
	return p
}

func hideVariables(variables agentproto.Variables, log *output.Log) {
	var values []string
	for _, value := range variables {
		values = append(values, string(value))
	}
	log.HideValues(values...)
}
