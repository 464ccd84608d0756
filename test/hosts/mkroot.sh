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

	# A host has no keyring, and the tests' registries have no certificates.
	mkdir -p "$work/seed/etc/containers/registries.conf.d"
	printf '[containers]\nkeyring = false\n' >"$work/seed/etc/containers/containers.conf"
	printf '[[registry]]\nlocation = "192.0.2.254"\ninsecure = true\n' >"$work/seed/etc/containers/registries.conf.d/test.conf"

	# The only repository that a host can reach is on its own disk. Its lists are left for the code under test to fetch.
	mkdir -p "$work/seed/srv/debs"
	cat >"$work/seed/srv/debs/fill" <<-'END'
		cd /srv/debs
		apt-get -qq -o APT::Sandbox::User=root -o Dir::Cache::archives=/srv/debs --download-only --reinstall --no-install-recommends \
			install podman crun openssh-server
		for deb in *.deb; do
			dpkg-deb --field "$deb"
			printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$deb" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -c1-64)"
		done >Packages
	END

	sources=/etc/apt/sources.list.d/debian.sources
	[ -f $sources ] || sources=/etc/apt/sources.list
	mmdebstrap --quiet --variant=apt --setup-hook="sync-in $work/seed /" \
		--include=systemd-sysv,dbus,cloud-init,iproute2,curl,puppet-agent,ansible-core,nginx-light,rpm,postgresql-15,e2fsprogs,xfsprogs,podman,crun \
		--customize-hook='chroot "$1" sh -e /srv/debs/fill' \
		bookworm "$work/root" $sources >&2

	# Starting nginx and PostgreSQL is left to the code under test.
	systemctl --quiet --root="$work/root" disable nginx.service puppet.service postgresql.service \
		podman.service podman.socket podman-restart.service podman-auto-update.service podman-auto-update.timer
	systemctl --quiet --root="$work/root" mask apt-daily.timer apt-daily-upgrade.timer
	rm -f "$work"/root/etc/apt/sources.list.d/*
	echo 'deb [trusted=yes] file:/srv/debs ./' >"$work/root/etc/apt/sources.list"
	: >"$work/root/etc/resolv.conf"
	rm -f "$work/root/etc/hostname"
	mv "$work/root" "$root"
fi
echo "$root"
