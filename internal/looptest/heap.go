package looptest

import "runtime"

// LiveHeap returns the bytes that the whole process can still reach. Bound only what it gains
// between two readings, and only from above: what earlier tests left may be freed at any time.
func LiveHeap() int64 {
	runtime.GC()
	runtime.GC() // a pool keeps its contents through one
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
