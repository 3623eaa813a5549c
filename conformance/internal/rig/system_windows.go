package rig

import (
	"cmp"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"
)

// stopBlocking changes nothing for the overlapped calls of package net.
func stopBlocking(fd uintptr) error {
	const nonBlocking = 0x8004667e // FIONBIO
	on, size := uint32(1), uint32(0)
	return syscall.WSAIoctl(syscall.Handle(fd), nonBlocking, (*byte)(unsafe.Pointer(&on)), 4, nil, 0, &size, nil, 0)
}

func readNow(fd uintptr, p []byte) (int, error) {
	var n, flags uint32
	err := cmp.Or(stopBlocking(fd), syscall.WSARecv(syscall.Handle(fd), &syscall.WSABuf{Len: uint32(len(p)), Buf: &p[0]}, 1, &n, &flags, nil, nil))
	return int(n), err
}

// writeNow offers little, since Windows takes all of a send or nothing.
func writeNow(fd uintptr, p []byte) (int, error) {
	var n uint32
	err := cmp.Or(stopBlocking(fd), syscall.WSASend(syscall.Handle(fd), &syscall.WSABuf{Len: uint32(min(len(p), 64<<10)), Buf: &p[0]}, 1, &n, 0, nil, nil))
	return int(n), err
}

// SocketOption reads an option of a descriptor.
func SocketOption(fd uintptr, level, name int) (int, error) {
	return syscall.GetsockoptInt(syscall.Handle(fd), level, name)
}

// DescriptorLimit returns how many descriptors a rule may use. Wine passes on Linux's limit.
func DescriptorLimit(testing.TB) int { return 1024 }

// CPUTime returns how much the process has used.
func CPUTime(t testing.TB) time.Duration {
	var created, exited, kernel, user windows.Filetime
	require.NoError(t, windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user))
	ticks := func(f windows.Filetime) int64 { return int64(f.HighDateTime)<<32 | int64(f.LowDateTime) }
	return time.Duration(ticks(kernel)+ticks(user)) * 100
}
