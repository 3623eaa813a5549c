package sys

import (
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

// anyOption is set once a socket may have options that Configure did not give it. Until
// then, no connection pays for the calls that look for them.
var anyOption atomic.Bool

// ExpectAnyOption says that code outside this module can reach a socket, or could before,
// and so may have set any option on it or made it blocking.
func ExpectAnyOption() {
	if !anyOption.Load() {
		anyOption.Store(true)
	}
}

func setOption(fd int32, level, name, value int) syscall.Errno {
	v := int32(value)
	_, _, errno := unix.RawSyscall6(unix.SYS_SETSOCKOPT, uintptr(fd), uintptr(level), uintptr(name), uintptr(unsafe.Pointer(&v)), 4, 0)
	return errno
}

// socketOption returns zero if the descriptor has no such option. T holds no pointers.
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
		{keepAlive, "TCP_KEEPCNT", unix.IPPROTO_TCP, unix.TCP_KEEPCNT, KeepAliveProbes},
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

func flag(on bool) int {
	if on {
		return 1
	}
	return 0
}

// IsMultipath reports whether a socket is Multipath TCP, as a listener of package net is
// by default.
func IsMultipath(fd int32) bool {
	return socketOption[int32](fd, unix.SO_PROTOCOL) == unix.IPPROTO_MPTCP
}

// ResetOnClose makes closing discard unsent bytes and reset the stream.
func ResetOnClose(fd int32) {
	// It cannot fail on an open socket.
	_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// stopLingering keeps a close from waiting for the peer, as it would even on a non-blocking
// socket. The kernel sends the same, in the background.
func stopLingering(fd int32) {
	if linger := socketOption[unix.Linger](fd, unix.SO_LINGER); linger.Onoff != 0 && linger.Linger != 0 {
		_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{}) // it cannot fail on an open socket
	}
}
