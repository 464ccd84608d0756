#!/bin/sh
# Usage: guard.sh deb|rpm SECONDS
# Installs the package in this folder, and puts the former agent back unless the
# new one confirms itself in time. systemd runs it again after a kill or a
# reboot, so every step can be repeated.
format=$1 patience=$2
program=/usr/bin/skein-agent former=/usr/bin/.skein-agent.former

# The package restarts the agent, unless the host's policy forbids that.
run_what_is_installed() {
	[ "/proc/$(systemctl show --value -p MainPID skein-agent)/exe" -ef $program ] && return
	systemctl reset-failed skein-agent
	systemctl restart --no-block skein-agent
}

install_package() {
	case $format in
	deb) timeout 300 dpkg -i --force-confold package.deb ;;
	rpm) timeout 300 rpm -U --replacepkgs --oldpackage package.rpm ;;
	esac
}

# try prints why the upgrade failed, or nothing.
try() {
	if [ ! -e installed ]; then
		if ! said=$(install_package 2>&1); then
			echo "the package could not be installed: $(echo "$said" | tail -n 6)"
			return
		fi
		sync
		touch installed
	fi
	run_what_is_installed >&2
	while [ ! -e confirmed ]; do
		if [ $((patience -= 1)) -lt 0 ]; then
			echo "the new agent did not stay connected, so the machine put the former one back. Its last words: $(journalctl -q -o cat -n 2 -t skein-agent)"
			return
		fi
		sleep 1
	done
}

# go_back needs no package manager, no network and next to no disk.
go_back() {
	if ! [ $former -ef $program ]; then
		systemctl stop skein-agent
		ln -f $former $program
	fi
	unit=$(cat unit-path)
	cp former.service "$unit.former" && mv "$unit.former" "$unit"
	# The new agent may have written what the former cannot read.
	if [ -e installed ] && [ -e former-state.json ]; then mv former-state.json ../state.json; fi
	systemctl daemon-reload
	run_what_is_installed
}

if [ -e id ] && [ ! -e outcome ]; then
	why=$(cat failed 2>/dev/null || try)
	rm -f package.*
	if [ -n "$why" ]; then
		echo "$why" | tee failed
		go_back
	fi
	sync
	# Without room to say how it went, it fails, and is run again.
	printf %s "$why" >outcome.new && mv outcome.new outcome || exit 1
fi
rm -f $former former*
systemctl --quiet disable skein-agent-upgrade
rm -f /etc/systemd/system/skein-agent-upgrade.service
systemctl daemon-reload
