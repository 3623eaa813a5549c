//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package portable

import (
	"runtime"

	"golang.org/x/sys/unix"
)

const reusePort = unix.SO_REUSEPORT

// Package unix lacks these for some of the systems that this file serves.
const (
	darwinUnsent  = 0x1024     // SO_NWRITE
	freeBSDUnsent = 0x40046677 // FIONWRITE
)

func unacknowledged(fd int) (n int) {
	switch runtime.GOOS {
	case "darwin", "ios":
		n, _ = unix.GetsockoptInt(fd, unix.SOL_SOCKET, darwinUnsent)
	case "freebsd":
		n, _ = unix.IoctlGetInt(fd, freeBSDUnsent)
	}
	return n
}
