package posix

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// errnos leads to the values that package syscall has invented for Windows.
var errnos = map[syscall.Errno]syscall.Errno{
	windows.WSAEWOULDBLOCK:           syscall.EAGAIN,
	windows.WSAECONNRESET:            syscall.ECONNRESET,
	windows.WSAECONNABORTED:          syscall.ECONNRESET,
	windows.WSAENETRESET:             syscall.ECONNRESET,
	windows.ERROR_NETNAME_DELETED:    syscall.ECONNRESET,
	windows.WSAECONNREFUSED:          syscall.ECONNREFUSED,
	windows.ERROR_CONNECTION_REFUSED: syscall.ECONNREFUSED,
	windows.WSAESHUTDOWN:             syscall.EPIPE,
	windows.WSAENOTCONN:              syscall.ENOTCONN,
	windows.WSAETIMEDOUT:             syscall.ETIMEDOUT,
	windows.WSAEADDRINUSE:            syscall.EADDRINUSE,
	windows.WSAEADDRNOTAVAIL:         syscall.EADDRNOTAVAIL,
	windows.WSAENETUNREACH:           syscall.ENETUNREACH,
	windows.WSAEHOSTUNREACH:          syscall.EHOSTUNREACH,
	windows.WSAEMSGSIZE:              syscall.EMSGSIZE,
	windows.WSAEAFNOSUPPORT:          syscall.ENOTSUP, // which matches errors.ErrUnsupported
	windows.WSAEINVAL:                syscall.EINVAL,
	windows.WSAEMFILE:                syscall.EMFILE,
	windows.WSAENOBUFS:               syscall.ENOBUFS,
}

// Errno returns the value that Unix has for the same failure. It is goroutine-safe.
func Errno(errno syscall.Errno) syscall.Errno {
	if same, found := errnos[errno]; found {
		return same
	}
	return errno
}
