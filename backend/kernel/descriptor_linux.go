package kernel

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A descriptor is a copy, so its number cannot come to mean another file. Its flags are
// the original's, and are left alone.
type descriptor int32

// Watch implements [backend.Network].
func (Network) Watch(source syscall.RawConn) (backend.Descriptor, error) {
	var fd int
	var err error
	controlErr := source.Control(func(original uintptr) {
		if err = checkPollable(int(original)); err == nil {
			fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
		}
	})
	if err := errors.Join(controlErr, err); err != nil {
		return nil, err
	}
	return descriptor(fd), nil
}

// checkPollable asks epoll, which refuses what poll would call ready for ever.
func checkPollable(fd int) error {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	defer sys.Close(int32(set))
	err = unix.EpollCtl(set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{})
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("like a regular file it cannot be polled: %w", errors.ErrUnsupported)
	}
	return os.NewSyscallError("epoll_ctl", err)
}

func (d descriptor) FD() int32 { return int32(d) }

// Read looks first, in case the descriptor is blocking.
func (d descriptor) Read(p []byte) (int, error) {
	if sys.Poll(int32(d), unix.POLLIN) == 0 {
		return 0, unix.EAGAIN
	}
	n, err := unix.Read(int(d), p)
	if n == 0 && len(p) > 0 {
		return 0, io.EOF
	}
	return max(n, 0), os.NewSyscallError("read", err)
}

// Write refuses a blocking descriptor, since a look does not tell how much would fit.
func (d descriptor) Write(p []byte) (int, error) {
	if flags, err := unix.FcntlInt(uintptr(d), unix.F_GETFL, 0); err == nil && flags&unix.O_NONBLOCK == 0 {
		return 0, errors.New("a write could block the loop: set O_NONBLOCK on the descriptor")
	}
	n, err := unix.Write(int(d), p)
	return max(n, 0), os.NewSyscallError("write", err)
}

func (d descriptor) Close() error { return os.NewSyscallError("close", unix.Close(int(d))) }
