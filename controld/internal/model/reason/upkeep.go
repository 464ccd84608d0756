package reason

// A reboot, an expiry or an agent upgrade is under way, or waits.
const (
	Rebooting      Reason = "Rebooting"
	RebootOverdue  Reason = "RebootOverdue"
	RebootFutile   Reason = "RebootFutile"
	UpgradingAgent Reason = "UpgradingAgent"
	UpgradeFailed  Reason = "UpgradeFailed"
	NoAgentPackage Reason = "NoAgentPackage"
	Expired        Reason = "Expired"
	WindowShut     Reason = "WindowShut"
	UpkeepHeld     Reason = "UpkeepHeld"
)
