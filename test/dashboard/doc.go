// Package dashboard tests `skein ui` against real servers: over HTTP in `make
// test`, and through Chromium in `make test-hosts`.
package dashboard
