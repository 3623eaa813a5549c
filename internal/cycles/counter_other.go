//go:build !amd64

package cycles

// counter returns zero, which has every Read use the clock.
func counter() uint64 { return 0 }
