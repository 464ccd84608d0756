// Package shapes keeps a golden file of every type that Skein stores or sends,
// so that a change to one is a decision. After such a change, run:
//
//	go test ./test/shapes -update
package shapes
