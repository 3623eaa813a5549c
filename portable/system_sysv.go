//go:build aix || solaris

package portable

type descriptor = int

const reusePort = 0

func unacknowledged(int) int { return 0 }
