//go:build race

package api

// mostAllocated is looser here, since the race detector empties pools.
const mostAllocated = 128 << 20
