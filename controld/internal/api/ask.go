package api

import (
	"context"

	"github.com/skein-fleet/skein/controld/internal/leader"
	"github.com/skein-fleet/skein/controld/internal/linode/cloud"
)

// ask makes a call to Linode in its turn, unless ctx has ended by then.
func ask(ctx context.Context, loop *leader.Loop, call cloud.Call) (cloud.Result, error) {
	wanted := call.Wanted
	call.Wanted = func() bool { return ctx.Err() == nil && (wanted == nil || wanted()) }
	return loop.Ask(ctx, call)
}
