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

// SendFile writes up to size bytes of a file to a stream. It may wait for the disk.
func SendFile(fd, file int32, offset int64, size int) (int, syscall.Errno) {
	if errno := Fault(CallSendFile); errno != 0 {
		return 0, errno
	}
	// The call has no flag that keeps it from waiting for the peer, and any copy of the
	// socket can have made that blocking.
	if anyOption.Load() {
		_ = unix.SetNonblock(int(fd), true) // if it fails, so does the send
	}
	return counted(unix.Sendfile(int(fd), int(file), &offset, size))
}
