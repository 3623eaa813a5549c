package sys

import (
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

// keepAliveProbes is how many unanswered probes end a connection, as in package net.
const keepAliveProbes = 9

func setOption(fd int32, level, name, value int) syscall.Errno {
	v := int32(value)
	_, _, errno := unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name), uintptr(unsafe.Pointer(&v)), 4, 0)
	return errno
}

// anyOption is set once a socket may have options that Configure did not give it. Until
// then, no connection pays for the calls that look for them.
var anyOption atomic.Bool

// ExpectAnyOption says that other code has, or has had, its hands on a socket.
func ExpectAnyOption() {
	if !anyOption.Load() {
		anyOption.Store(true)
	}
}

// socketOption returns zero if the descriptor has no such option.
func socketOption[T any](fd int32, name int) (value T) {
	size := uint32(unsafe.Sizeof(value))
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, uintptr(name), uintptr(unsafe.Pointer(&value)), uintptr(unsafe.Pointer(&size)), 0)
	return value
}

// Configure applies the options that suit the socket. Accepted sockets inherit
// those of their listener.
func Configure(fd int32, tcp bool, o backend.Options) error {
	seconds := int((o.KeepAlive + time.Second - 1) / time.Second)
	keepAlive := tcp && seconds > 0
	for _, option := range []struct {
		wanted             bool
		label              string
		level, name, value int
	}{
		{o.ReusePort, "SO_REUSEPORT", unix.SOL_SOCKET, unix.SO_REUSEPORT, 1},
		{o.ReceiveBuffer > 0, "SO_RCVBUF", unix.SOL_SOCKET, unix.SO_RCVBUF, o.ReceiveBuffer},
		{o.SendBuffer > 0, "SO_SNDBUF", unix.SOL_SOCKET, unix.SO_SNDBUF, o.SendBuffer},
		{tcp, "TCP_NODELAY", unix.IPPROTO_TCP, unix.TCP_NODELAY, flag(o.NoDelay)},
		{tcp, "SO_KEEPALIVE", unix.SOL_SOCKET, unix.SO_KEEPALIVE, flag(keepAlive)},
		{keepAlive, "TCP_KEEPIDLE", unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, seconds},
		{keepAlive, "TCP_KEEPINTVL", unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, seconds},
		{keepAlive, "TCP_KEEPCNT", unix.IPPROTO_TCP, unix.TCP_KEEPCNT, keepAliveProbes},
		{tcp && o.UserTimeout > 0, "TCP_USER_TIMEOUT", unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, max(int(o.UserTimeout.Milliseconds()), 1)},
	} {
		if !option.wanted {
			continue
		}
		errno := setOption(fd, option.level, option.name, option.value)
		if (errno == unix.ENOPROTOOPT || errno == unix.EOPNOTSUPP) && IsMultipath(fd) {
			continue // the plain TCP clients of such a listener still take it
		}
		if errno != 0 {
			return os.NewSyscallError("setsockopt "+option.label, errno)
		}
	}
	return nil
}

// IsMultipath reports whether a socket is Multipath TCP, as a listener of package net is
// by default.
func IsMultipath(fd int32) bool {
	return socketOption[int32](fd, unix.SO_PROTOCOL) == unix.IPPROTO_MPTCP
}

// Readable reports whether a read or an accept would not block.
func Readable(fd int32) bool { return Poll(fd, unix.POLLIN)&(unix.POLLIN|unix.POLLHUP) != 0 }

// Poll returns which of the events, POLLERR and POLLHUP hold now.
func Poll(fd int32, events int16) int16 {
	target, now := unix.PollFd{Fd: fd, Events: events}, unix.Timespec{}
	// A signal fails the call only if none holds.
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&target)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return target.Revents
}

// MakesReports reports whether each send puts a timestamp on a socket's error queue.
func MakesReports(fd int32) bool {
	const onSend = unix.SOF_TIMESTAMPING_TX_HARDWARE | unix.SOF_TIMESTAMPING_TX_SOFTWARE | unix.SOF_TIMESTAMPING_TX_SCHED | unix.SOF_TIMESTAMPING_TX_ACK
	return anyOption.Load() && socketOption[int32](fd, unix.SO_TIMESTAMPING)&onSend != 0
}

// DiscardReports empties an IP socket's error queue, up to a bound, and reports whether it
// held anything. Options such as IP_RECVERR and SO_TIMESTAMPING fill it. Until it is read
// every poll ends at once, and it takes the room of input.
func DiscardReports(fd int32) (found bool) {
	for range 1024 {
		var header unix.Msghdr
		if _, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), unix.MSG_ERRQUEUE|unix.MSG_DONTWAIT); errno != 0 {
			break
		}
		found = true
	}
	return found
}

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

func flag(on bool) int {
	if on {
		return 1
	}
	return 0
}

// CloseWrite sends FIN.
func CloseWrite(fd int32) syscall.Errno {
	_, _, errno := unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(fd), unix.SHUT_WR, 0)
	return errno
}

// ResetOnClose makes closing discard unsent bytes and reset the stream.
func ResetOnClose(fd int32) {
	// It cannot fail on an open socket.
	_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// Unacknowledged returns how much output the kernel holds that the peer has not
// taken, or zero if the socket cannot tell.
func Unacknowledged(fd int32) int {
	var n int32
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQ, uintptr(unsafe.Pointer(&n)))
	return int(n)
}

// Duplicate returns a close-on-exec copy of a descriptor that Go owns.
func Duplicate(source syscall.Conn) (int32, error) {
	raw, err := source.SyscallConn()
	if err != nil {
		return -1, err
	}
	fd := -1
	var dupErr error
	if err := raw.Control(func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return -1, err
	}
	return int32(fd), os.NewSyscallError("fcntl", dupErr)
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

// ReadAt reads from a file. It may wait for the disk.
func ReadAt(file int32, p []byte, offset int64) (int, syscall.Errno) {
	return counted(unix.Pread(int(file), p, offset))
}

func counted(n int, err error) (int, syscall.Errno) {
	errno, _ := err.(syscall.Errno) //nolint:errorlint // x/sys returns bare errnos
	return max(n, 0), errno
}
