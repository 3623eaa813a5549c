package kernel

import (
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// Connect implements [backend.Connector]. It is goroutine-safe.
func (Network) Connect(to netip.AddrPort, options backend.Options) (int32, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port())})
	if to.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	if err = configure(int32(fd), true, options); err == nil {
		if err = unix.Connect(fd, address); err == nil || errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EINTR) {
			return int32(fd), nil
		}
		err = os.NewSyscallError("connect", err)
	}
	sys.Close(int32(fd))
	return -1, err
}

// Connected implements [backend.Connector]. It is goroutine-safe.
func (Network) Connected(fd int32, to netip.AddrPort) (backend.Stream, error) {
	stream := backend.Stream{FD: fd, Local: backend.Address{IP: sys.LocalAddress(fd)}, Peer: backend.Address{IP: to}}
	errno, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
	switch {
	case errno != 0:
		err = unix.Errno(errno)
	case stream.Local == stream.Peer: // dialling a closed local port, the kernel can pick that very port to dial from
		err = unix.ECONNREFUSED
	}
	return stream, os.NewSyscallError("connect", err)
}
