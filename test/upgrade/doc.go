// Package upgrade runs the previous release, built from git history, beside this one.
//
// A feature that needs a later level adds a line to novelties.
package upgrade
