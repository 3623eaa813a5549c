//go:build !unix && !windows

package system

import "time"

// CPUTime is always zero where there are no processes.
func CPUTime(int) time.Duration { return 0 }

// ResidentBytes fails there.
func ResidentBytes(int) (int, error) { return 0, errNotLinux }
