//go:build unix

package sys

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ErrNotPollable refuses to watch what a poll would call ready for ever.
var ErrNotPollable = fmt.Errorf("like a regular file it cannot be polled: %w", errors.ErrUnsupported)

// ReadDescriptor reads from any descriptor, and returns io.EOF at its end. If that is a
// blocking one, it waits unless a poll has just found input.
func ReadDescriptor(fd int, p []byte) (int, error) {
	n, err := unix.Read(fd, p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), os.NewSyscallError("read", err)
}

// WriteDescriptor refuses a blocking descriptor, since no poll tells how much would fit.
func WriteDescriptor(fd int, p []byte) (int, error) {
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_NONBLOCK == 0 {
		return 0, errors.New("a write could block the loop: set O_NONBLOCK on the descriptor")
	}
	n, err := unix.Write(fd, p)
	return max(n, 0), os.NewSyscallError("write", err)
}
