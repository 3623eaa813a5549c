package kernel

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A descriptor is a copy, so its number cannot come to mean another file. Its flags are
// the original's, and are left alone.
type descriptor int32

// Watch implements [backend.Network]. It is goroutine-safe.
func (Network) Watch(source syscall.RawConn) (backend.Descriptor, error) {
	var fd int32
	err := sys.Control(source, func(original uintptr) (err error) {
		if err = checkPollable(int(original)); err == nil {
			fd, err = sys.Duplicate(original)
		}
		return err
	})
	if err != nil {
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
		return sys.ErrNotPollable
	}
	return os.NewSyscallError("epoll_ctl", err)
}

func (d descriptor) FD() int32 { return int32(d) }

func (d descriptor) Read(p []byte) (int, error) {
	if sys.Poll(int32(d), unix.POLLIN) == 0 { // the descriptor may be blocking
		return 0, unix.EAGAIN
	}
	return sys.ReadDescriptor(int(d), p)
}

func (d descriptor) Write(p []byte) (int, error) { return sys.WriteDescriptor(int(d), p) }

func (d descriptor) Close() error { return os.NewSyscallError("close", unix.Close(int(d))) }
