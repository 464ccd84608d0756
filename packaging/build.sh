#!/bin/bash
# Usage: build.sh VERSION DIST ARCH...
# Writes the debs, the rpms and SHA256SUMS to DIST. `make packages` runs it.
set -euo pipefail
umask 022

version=$1
mkdir -p "$2"
dist=$(cd "$2" && pwd)
shift 2
arches=("$@")
cd "$(dirname "$0")/.."

if [[ ! $version =~ ^[0-9][0-9A-Za-z.+-]*$ ]]; then
	echo "VERSION '$version' must look like 1.2.0 or 1.2.0-rc1" >&2
	exit 1
fi
# A tilde sorts 1.2.0~rc1 before 1.2.0.
package_version=${version//-/"~"}

# With a fixed date, one commit always gives the same digests.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

nfpm=$(packaging/nfpm.sh)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

stage_documents() {
	mkdir -p "$stage"/{completions,man,notices,out}
	cp -R LICENSE packaging systemd "$stage"
	for name in skein-agent skein-controld; do
		install -D -m 644 -t "$stage/man/$name" "packaging/man/$name.8"
	done
	go run -trimpath ./cli/internal/cligen -out "$stage/generated"
	mv "$stage/generated/man" "$stage/man/skein"
	gzip -9n "$stage"/man/*/*

	make -s build BIN="$stage/native" VERSION="$version"
	for main in cli/cmd/skein agent/cmd/skein-agent controld/cmd/skein-controld; do
		name=${main##*/}
		GOOS=linux packaging/notices.sh "./$main" | gzip -9n >"$stage/notices/$name.gz"
		for shell in bash fish zsh; do
			"$stage/native/$name" completion $shell >"$stage/completions/$name.$shell"
		done
	done

	cat >"$stage/changelog.yaml" <<-END
		- semver: "$package_version-1"
		  date: $(date -u -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)
		  packager: Skein maintainers <skein-fleet@users.noreply.github.com>
		  deb: {urgency: medium, distributions: [stable]}
		  changes: [{note: Build Skein $version.}]
	END
	# Packages copy modes from these files, whatever the umask of the clone was.
	chmod -R u=rwX,go=rX "$stage"
}

# man_pages NAME lists a package's pages as nfpm contents.
man_pages() {
	local page section
	for page in man/"$1"/*; do
		section=${page%.gz}
		echo "  - {src: $page, dst: /usr/share/man/man${section##*.}/${page##*/}, type: \"@DOC@\"}"
	done
}

# package NAME ARCH writes the deb and the rpm.
package() (
	cd "$stage"
	ln -sfn "linux-$2" bin
	for template in packaging/scripts/* packaging/lintian-overrides; do
		sed "s/@NAME@/$1/g" "$template" >"${template##*/}"
	done
	# rpm wants documents marked, and nfpm leaves marked files out of a deb.
	local -A document_type=([deb]=file [rpm]=doc)
	for format in deb rpm; do
		man_pages "$1" | cat packaging/common.yaml - "packaging/$1.yaml" |
			sed "s/@NAME@/$1/g; s/@DOC@/${document_type[$format]}/" >nfpm.yaml
		ARCH=$2 VERSION=$package_version "$nfpm" package --packager $format --target out >/dev/null
	done
)

stage_documents
for arch in "${arches[@]}"; do
	GOOS=linux GOARCH=$arch make -s build BIN="$stage/linux-$arch" VERSION="$version"
done
# The server comes last, since it carries the agent for every architecture.
for name in skein skein-agent skein-controld; do
	for arch in "${arches[@]}"; do
		package $name "$arch"
	done
done

rm -f "$dist"/skein*.deb "$dist"/skein*.rpm
mv "$stage"/out/* "$dist"
cd "$dist"
sha256sum skein*.deb skein*.rpm | tee SHA256SUMS
