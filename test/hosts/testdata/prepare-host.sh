#!/bin/sh
# Gives a test host its disk, and a network namespace whose only link goes to
# the bridge. It has no default route.
set -eu
dir=$1 base=$2 name=$3 ip=$4 private_ip=$5 user_data=$6

ip netns add "$ip"
ip link add "v$ip" up master br0 type veth peer name eth0 netns "$ip"
ip -n "$ip" addr add "$ip/24" dev eth0
[ -z "$private_ip" ] || ip -n "$ip" addr add "$private_ip/17" dev eth0
ip -n "$ip" link set eth0 up
ip -n "$ip" link set lo up

umask 022
mkdir -p "$dir/upper" "$dir/work" "$dir/root"
mount -t overlay overlay -o "lowerdir=$base,upperdir=$dir/upper,workdir=$dir/work" "$dir/root"

if [ -z "$user_data" ]; then
	touch "$dir/root/etc/cloud/cloud-init.disabled"
	echo "$name" >"$dir/root/etc/hostname"
else
	seed=$dir/root/var/lib/cloud/seed/nocloud
	mkdir -p "$seed"
	printf %s "$user_data" >"$seed/user-data"
	# Linode's metadata gives no hostname, and its images are called localhost.
	echo "{instance-id: $name}" >"$seed/meta-data"
	[ -e "$dir/root/etc/hostname" ] || echo localhost >"$dir/root/etc/hostname"
fi
