#!/bin/bash
# Prints the folder of the Debian root that test hosts boot, building it first
# if this version of this script has not done so yet. Needs root and mmdebstrap.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/skein
root=$cache/root-$(sha256sum <"$0" | cut -c1-12)
mkdir -p "$cache"
exec 9>"$cache/root.lock"
flock 9

if [ ! -d "$root" ]; then
	work=$(mktemp -d "$cache/building-XXXXXX")
	trap 'rm -rf --one-file-system "$work"' EXIT
	chmod 755 "$work"

	# These go in before any package, so nothing ever asks a metadata address.
	mkdir -p "$work"/seed/etc/{cloud/cloud.cfg.d,facter}
	cat >"$work/seed/etc/cloud/cloud.cfg.d/99-test.cfg" <<-END
		datasource_list: [NoCloud, None]
		network: {config: disabled}
		locale: false
		growpart: {mode: "off"}
		resize_rootfs: false
		ssh_genkeytypes: []
	END
	echo 'facts: {blocklist: [EC2, az_metadata, gce, cloud]}' >"$work/seed/etc/facter/facter.conf"

	# As the PostgreSQL example has it, the package makes no database of its own.
	mkdir -p "$work/seed/etc/postgresql-common/createcluster.d"
	echo 'create_main_cluster = false' >"$work/seed/etc/postgresql-common/createcluster.d/skein.conf"

	sources=/etc/apt/sources.list.d/debian.sources
	[ -f $sources ] || sources=/etc/apt/sources.list
	mmdebstrap --quiet --variant=apt --setup-hook="sync-in $work/seed /" \
		--include=systemd-sysv,dbus,cloud-init,iproute2,curl,puppet-agent,ansible-core,nginx-light,rpm,postgresql-15,e2fsprogs,xfsprogs \
		bookworm "$work/root" $sources >&2

	# Starting nginx and PostgreSQL is left to the code under test.
	systemctl --quiet --root="$work/root" disable nginx.service puppet.service postgresql.service
	systemctl --quiet --root="$work/root" mask apt-daily.timer apt-daily-upgrade.timer
	: >"$work/root/etc/resolv.conf"
	rm -f "$work/root/etc/hostname"
	mv "$work/root" "$root"
fi
echo "$root"
