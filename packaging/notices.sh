#!/bin/bash
# Prints the licences of everything that is linked into a main package.
set -euo pipefail
shopt -s nullglob nocaseglob

echo "This program includes the software below. The source of each module is"
echo "available under its path and version, with: go mod download PATH@VERSION"

# Distributions move Go's own LICENSE file. The x modules carry the same text.
printf '\n==== The Go standard library ====\n\n'
cat "$(go list -m -f '{{.Dir}}' golang.org/x/sys)/LICENSE"

if go list -deps "$1" | grep '/cli/internal/dashboard$' >/dev/null; then
	printf '\n==== idiomorph 0.8.0, in the dashboard (npm pack idiomorph@0.8.0) ====\n\n'
	cat cli/internal/dashboard/assets/idiomorph/LICENSE
fi

go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' "$1" | sort -u |
	while read -r module dir; do
		files=("$dir"/{licen[cs]e,copying,notice}*)
		if [ ${#files[@]} -eq 0 ]; then
			echo "$module has no licence file: find out whether it may be shipped" >&2
			exit 1
		fi
		printf '\n==== %s ====\n\n' "$module"
		find "${files[@]}" -type f -exec cat {} +
	done
