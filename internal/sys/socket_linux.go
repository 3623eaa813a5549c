package sys

import (
	"net/netip"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

// AcceptFrom takes one connection from a listener. It waits if that has been made blocking.
// Only this call knows the address of a peer that has already reset the connection.
func AcceptFrom(listener int32) (fd int32, peer backend.Address, errno syscall.Errno) {
	if errno := Fault(CallAccept); errno != 0 {
		return -1, peer, errno
	}
	accepted, from, err := syscall.Accept4(int(listener), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	switch from := from.(type) {
	case *syscall.SockaddrInet4:
		peer.IP = netip.AddrPortFrom(netip.AddrFrom4(from.Addr), uint16(from.Port))
	case *syscall.SockaddrInet6:
		peer.IP = netip.AddrPortFrom(zoned(listener, from.Addr, from.ZoneId), uint16(from.Port))
	case *syscall.SockaddrUnix:
		peer.Name = from.Name
	}
	_, errno = counted(0, err)
	return int32(accepted), peer, errno
}

// CloseWrite sends FIN.
func CloseWrite(fd int32) syscall.Errno {
	_, _, errno := unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0)
	return errno
}

// Unacknowledged returns how much output the kernel holds that the peer has not
// taken, or zero if the socket cannot tell.
func Unacknowledged(fd int32) int {
	var n int32
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQ, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// Close closes a socket. Linux frees the descriptor even when close fails.
func Close(fd int32) {
	if anyOption.Load() {
		stopLingering(fd)
	}
	_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0)
}

// Duplicate returns a close-on-exec copy of a descriptor.
func Duplicate(fd uintptr) (int32, error) {
	copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return int32(copied), os.NewSyscallError("fcntl", err)
}

// DuplicateOf is Duplicate for a file or socket that Go owns.
func DuplicateOf(source syscall.Conn) (copied int32, err error) {
	raw, err := source.SyscallConn()
	if err != nil {
		return -1, err
	}
	err = Control(raw, func(fd uintptr) error {
		copied, err = Duplicate(fd)
		return err
	})
	return copied, err
}

// result and counted give the outcome of a raw call, and of one through package unix, as a
// count that is zero on failure and an errno.
func result(n, _ uintptr, errno syscall.Errno) (int, syscall.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

func counted(n int, err error) (int, syscall.Errno) {
	errno, _ := err.(syscall.Errno) //nolint:errorlint // x/sys returns bare errnos
	return max(n, 0), errno
}
