//go:build !race

package apiserver

// mostAllocated bounds what one patch may cost.
const mostAllocated = 64 << 20
