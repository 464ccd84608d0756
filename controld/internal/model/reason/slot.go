package reason

// A slot, or a discovery file, is not as declared.
const (
	AwaitingSlot     Reason = "AwaitingSlot"
	AwaitingVolume   Reason = "AwaitingVolume"
	VolumeBusy       Reason = "VolumeBusy"
	VolumeMissing    Reason = "VolumeMissing"
	VolumeAmbiguous  Reason = "VolumeAmbiguous"
	VolumeFailing    Reason = "VolumeFailing"
	ChangingVolumes  Reason = "ChangingVolumes"
	AddressBusy      Reason = "AddressBusy"
	AddressMissing   Reason = "AddressMissing"
	NoReservedIPs    Reason = "NoReservedIPs"
	RecordTaken      Reason = "RecordTaken"
	SlotRegion       Reason = "SlotRegion"
	FleetAbsent      Reason = "FleetAbsent"
	DiscoveryFailing Reason = "DiscoveryFailing"
	TellingWatchers  Reason = "TellingWatchers"
)
