package uring

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The runtime keeps these two names for use from outside: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// sleepInRing submits count entries and blocks for one completion. It gives up the
// goroutine's processor first. An ordinary system call would keep that for up to
// 20 ms, and with it the goroutines that the loop has readied, the timers that they
// have set, and the polling of Go's own sockets.
//
// Without a processor the stack must not grow and the race detector must not run.
//
//go:nosplit
//go:norace
func sleepInRing(fd int, count, flags uint32, wait *waitArg) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(fd), uintptr(count), 1,
		uintptr(enterGetEvents|enterExtArg|flags), uintptr(unsafe.Pointer(wait)), unsafe.Sizeof(*wait))
	exitsyscall()
	return errno
}
