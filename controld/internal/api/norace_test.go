//go:build !race

package api

// mostAllocated bounds what one patch may cost.
const mostAllocated = 64 << 20
