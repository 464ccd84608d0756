package reason

// What Linode, or someone at Cloud Manager, can do to a volume.
const (
	VolumeUnavailable Reason = "VolumeUnavailable"
	VolumeRenamed     Reason = "VolumeRenamed"
)

// TooLong follows what a wait is for, once Linode should have done that.
const TooLong = "; this is taking too long, so look in Cloud Manager or ask Linode support"
