package launch

// Name is that of the application's unit, container and journal entries. Those of runs start with it.
const Name = "skein-app"

// A container has podman's confinement instead, which these would keep podman from setting up.
var hardening = []string{
	"NoNewPrivileges=yes", "ProtectSystem=strict", "ProtectHome=read-only", "PrivateTmp=yes", "PrivateDevices=yes",
	"ProtectProc=invisible", "ProtectKernelTunables=yes", "ProtectKernelModules=yes", "ProtectKernelLogs=yes",
	"ProtectControlGroups=yes", "ProtectClock=yes", "ProtectHostname=yes", "RestrictNamespaces=yes", "RestrictRealtime=yes",
	"RestrictSUIDSGID=yes", "LockPersonality=yes", "RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK",
	"SystemCallArchitectures=native", "SystemCallFilter=@system-service", "SystemCallErrorNumber=EPERM",
	"Environment=HOME=/tmp USER=" + User + " LOGNAME=" + User,
}

// Settings returns the [Service] settings that the application's unit and a run's have in common.
func (s Spec) Settings(unit string) []string {
	// The metadata service shows the user data to whoever asks.
	settings := []string{"IPAddressDeny=169.254.169.254 fd00:a9fe:a9fe::1", "LimitNOFILE=524288"}
	if s.Image != "" {
		return append(settings, "RuntimeDirectory="+unit, "RuntimeDirectoryMode=0700")
	}
	settings = append(settings, hardening...)
	for _, m := range s.Mounts {
		if m.isFolder() { // A file is in sight already, and a mount of it would miss its replacement.
			settings = append(settings, "BindPaths="+m.Path)
		}
	}
	return settings
}
