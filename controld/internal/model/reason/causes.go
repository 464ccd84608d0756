package reason

import "github.com/skein-fleet/skein/controld/internal/linode/cloud"

// OutsideTemplate reports whether a wait is for Linode, the account or a limit, which a fix to the template would not end.
func OutsideTemplate(stored string) bool {
	fault := cloud.Fault(stored)
	return MaxMachines.Is(stored) || remedies[fault] != "" && fault != cloud.Invalid && fault != cloud.NotFound
}
