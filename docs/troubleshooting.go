// Package docs holds the pages of the manual that a program quotes. It is importable only
// because go:embed cannot reach outside a package's folder, and is no part of the API.
package docs

import _ "embed"

// Troubleshooting is troubleshooting.md, from which the dashboard takes what to do about each reason.
//
//go:embed troubleshooting.md
var Troubleshooting string

// Linode is linode.md, which says what to do about Linode's errors.
//
//go:embed linode.md
var Linode string
