package sys

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Splice moves up to size bytes between a pipe and a socket, which must be non-blocking. Go
// ignores the SIGPIPE that it can raise.
func Splice(from, to int32, size int) (int, syscall.Errno) {
	if errno := Fault(CallSplice); errno != 0 {
		return 0, errno
	}
	return result(unix.RawSyscall6(unix.SYS_SPLICE, uintptr(from), 0, uintptr(to), 0, uintptr(size), unix.SPLICE_F_NONBLOCK))
}
