package cloud

import "slices"

// Op names a kind of call.
type Op string

// This is the table of calls. Each comment gives the Call fields that the call reads, and
// then the Result fields that it fills. Every listing but OpList returns all its pages.
var (
	OpList        = op("list", Lists, reads)        // Tag, Page: Instances, Pages
	OpFind        = op("find", Lists, reads)        // Label: Instances, whatever their tags
	OpGet         = op("get", Others, readsOne)     // InstanceID: Instance
	OpCreate      = op("create", Creates, makes)    // Label, Create: Instance
	OpDelete      = op("delete", Others, changes)   // InstanceID
	OpReboot      = op("reboot", Others, changes)   // InstanceID. A repeat reboots again.
	OpShutdown    = op("shutdown", Others, changes) // InstanceID
	OpRetag       = op("retag", Others, changes)    // InstanceID, AddTags, RemoveTags: Instance. Other tags are kept.
	OpMaintenance = op("maintenance", Lists, reads) // nothing: Maintenance
	OpCatalog     = op("catalog", Catalogs, reads)  // nothing: Catalog

	OpListNodes   = op("list-nodes", Lists, reads)     // Balancer: Port, and Nodes, ours or not
	OpAddNode     = op("add-node", Others, makes)      // Balancer, Node, InstanceID, Backend: Node
	OpSetNodeMode = op("set-node", Others, changes)    // Balancer, Node.ID, Node.Mode: Node
	OpRemoveNode  = op("remove-node", Others, changes) // Balancer, Node.ID

	OpFindGroup   = op("find-group", Lists, reads)      // Group.Label, Group.Region: Groups
	OpCreateGroup = op("create-group", Others, makes)   // Group.Label, Group.Region: Groups
	OpDeleteGroup = op("delete-group", Others, changes) // Group.ID. Invalid while it has members.

	OpToken  = op("token", Others, reads)  // nothing: Token. It is mostly answered from memory.
	OpSurvey = op("survey", Others, reads) // Question: Survey

	OpListVolumes  = op("list-volumes", Lists, reads)          // Tag, or Label whatever the tags: Volumes
	OpGetVolume    = op("get-volume", Others, readsOne)        // Volume.ID: Volumes
	OpCreateVolume = op("create-volume", VolumeCreates, makes) // Volume: Volumes
	OpAttachVolume = op("attach-volume", Others, changes)      // Volume.ID, Volume.InstanceID. A 404 may be about either.
	OpDetachVolume = op("detach-volume", Others, changesLate)  // Volume.ID
	OpResizeVolume = op("resize-volume", Others, changes)      // Volume.ID, Volume.SizeGB
	OpDeleteVolume = op("delete-volume", Others, changes)      // Volume.ID

	OpListAddresses  = op("list-addresses", AddressCalls, reads)    // Tag: Addresses
	OpGetAddress     = op("get-address", AddressCalls, readsOne)    // Address.IPv4: Addresses
	OpReserveAddress = op("reserve-address", Others, makes)         // Address.Region, Address.Tags: Addresses
	OpReleaseAddress = op("release-address", AddressCalls, changes) // Address.IPv4

	OpListRecords  = op("list-records", Lists, reads)     // Record.DomainID, and Record.Name if set: Records
	OpCreateRecord = op("create-record", Others, makes)   // Record: Records
	OpUpdateRecord = op("update-record", Others, changes) // Record
	OpDeleteRecord = op("delete-record", Others, changes) // Record.DomainID, Record.ID

	OpPrices     = op("prices", Lists, reads)       // nothing: Prices
	OpVPCAddress = op("vpc-address", Others, reads) // InstanceID, Backend.SubnetID or zero for any: VPCAddress. Invalid if it has none.
)

// Budget is a set of calls that Linode may limit together. The leader learns from Linode's headers which of them share a limit.
type Budget int

// The budgets, with the limits that Linode has published or shown.
const (
	Creates       Budget = iota // 20 in 15 s
	Lists                       // 200 a minute
	Catalogs                    // 20 a minute, for images
	VolumeCreates               // 100 a minute
	AddressCalls                // 10 in about 30 s, and 5 deletes in 15 s
	Others                      // 1,600 a minute
	BudgetCount
)

// String is the budget's name in messages and metrics.
func (b Budget) String() string {
	return [BudgetCount]string{"create", "list", "catalog", "volume", "address", "other"}[b]
}

type effect int

const (
	reads effect = iota
	// readsOne names a thing by its id, so a 404 says that it is gone.
	readsOne
	changes
	// changesLate does harm if it takes effect after Skein has moved on.
	changesLate
	// makes may make two if it is repeated.
	makes
)

type row struct {
	budget Budget
	effect effect
}

var table = map[Op]row{}

func op(name Op, budget Budget, effect effect) Op {
	table[name] = row{budget, effect}
	return name
}

// Budget returns the rate limit that the call counts against.
func (o Op) Budget() Budget { return table[o].budget }

// ForSlots reports whether only slots make the call.
func (o Op) ForSlots() bool {
	return slices.Contains([]Op{
		OpListVolumes, OpGetVolume, OpCreateVolume, OpAttachVolume, OpDetachVolume, OpResizeVolume, OpDeleteVolume,
		OpListAddresses, OpGetAddress, OpReserveAddress, OpReleaseAddress, OpListRecords, OpCreateRecord, OpUpdateRecord, OpDeleteRecord, OpPrices,
	}, o)
}

// Writes reports whether the call can change anything at Linode.
func (o Op) Writes() bool { return table[o].effect >= changes }

// ReadsOne reports whether a 404 for the call says that the thing is gone.
func (o Op) ReadsOne() bool { return table[o].effect == readsOne }

// Makes reports whether the call makes something, and answers with it.
func (o Op) Makes() bool { return table[o].effect == makes }

// MustSettle reports whether an unknown outcome must be waited out before Skein goes on.
func (o Op) MustSettle() bool { return table[o].effect >= changesLate }
