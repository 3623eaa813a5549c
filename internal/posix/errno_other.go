//go:build !windows

package posix

import "syscall"

// Errno returns the value that Unix has for the same failure. It is goroutine-safe.
func Errno(errno syscall.Errno) syscall.Errno { return errno }
