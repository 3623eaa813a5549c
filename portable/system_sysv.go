//go:build aix || solaris

package portable

const reusePort = 0

func unacknowledged(int) int { return 0 }
