PREFIX   ?= /usr/local
BIN      ?= bin
DIST     ?= dist
ARCHES   ?= amd64 arm64
FUZZTIME ?= 50000x
GOLANGCI_LINT ?= golangci-lint
ifndef VERSION
VERSION := $(shell packaging/version.sh)
endif

PROGRAMS := ./cli/cmd/skein ./controld/cmd/skein-controld ./agent/cmd/skein-agent ./sandbox/cmd/skein-sandbox
LDFLAGS  := -s -w -X github.com/skein-fleet/skein/internal/version.version=$(VERSION)
# Not every shell expands the tilde in PREFIX=~/.local.
INSTALL_DIR := $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))/bin

.PHONY: build install packages demo generate lint typecheck test test-racing test-computing test-hosts test-live screenshot soak mutate bench bench-hosts fuzz clean

build:
	CGO_ENABLED=0 go build -trimpath -ldflags '$(LDFLAGS)' -o "$(BIN)/" $(PROGRAMS)

install: build
	install -d "$(INSTALL_DIR)"
	install -m 755 $(foreach program,$(notdir $(PROGRAMS)),"$(BIN)/$(program)") "$(INSTALL_DIR)"

packages:
	packaging/build.sh '$(VERSION)' "$(DIST)" $(ARCHES)

demo: build
	"$(BIN)/skein-sandbox" demo

generate:
	go generate ./...

# The linter caches findings with their full paths, so clones must not share a cache.
lint:
	GOLANGCI_LINT_CACHE="$(abspath $(DIST))/lint-cache" $(GOLANGCI_LINT) run ./...

# Needs a mypy that can import the current ansible-core, and tsc.
typecheck:
	find agent examples packaging -name '*.py' -exec mypy {} +
	tsc --allowJs --checkJs --noEmit --strict --target es2020 --lib es2020,dom,dom.iterable cli/internal/dashboard/assets/*.js

# Most tests wait for processes, and the simulation only computes, so it fills their pauses.
# test/fleet takes the longest, so it starts first. All packages share one build of the programs.
test: export SKEIN_BIN_DIR = $(abspath $(BIN))
test: build
ifneq ($(shell command -v $(firstword $(shell go env CC))),)
	@$(MAKE) --no-print-directory -j2 test-racing test-computing
else
	@echo "There is no C compiler, so the race detector is off."
	go test ./test/fleet ./...
endif

# By default the race detector sleeps for a second at the end of each package. The linter runs vet.
test-racing:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -vet=off -race ./test/fleet $$(go list ./... | grep -v -e /simulation$$ -e /shapes$$)

# They share nothing between goroutines.
test-computing:
	CGO_ENABLED=0 nice go test -vet=off -trimpath ./controld/internal/simulation ./test/shapes

# Needs root, and the programs that .ci/run installs.
test-hosts:
	go test -tags hosts -count=1 -timeout 30m -run '^TestHost' ./...

# Needs Chromium.
screenshot:
	go test -tags hosts -count=1 -run TestHostDashboardShowsTroubleAndRollouts ./test/dashboard -screenshots "$(CURDIR)/$(DIST)/screenshots"
	cp "$(DIST)/screenshots/fleet.png" docs/dashboard.png

# Spends money: see docs/linode.md.
test-live:
	go test -tags live -count=1 -timeout 45m -run TestLive -v ./controld/internal/linode

soak:
	go test ./controld/internal/simulation -run UnderFaults -timeout 0 -v -seeds 100000

mutate:
	go run ./tools/mutate

bench: build
	go run ./test/bench

# Needs what test-hosts does.
bench-hosts:
	go test -tags hosts,bench -count=1 -timeout 30m -v -run '^TestBench' ./test/hosts

# go test fuzzes only one target at a time. The limits are counts: a time limit
# can end in a false "context deadline exceeded", or be spent on minimizing one input.
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's|/[^/]*:func | |' | \
	while read -r package target; do \
		echo "$$package $$target"; \
		go test "$$package" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done

clean:
	rm -rf bin dist
