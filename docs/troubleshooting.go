// Package docs holds the pages of the manual that a program quotes.
package docs

import _ "embed"

// Troubleshooting is troubleshooting.md, from which the dashboard takes what to do about each reason.
//
//go:embed troubleshooting.md
var Troubleshooting string
