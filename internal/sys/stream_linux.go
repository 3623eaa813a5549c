package sys

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// SendFlags make a send report a full socket or a dead peer as an error.
const SendFlags = unix.MSG_NOSIGNAL | unix.MSG_DONTWAIT

// Receive reads from a socket. It skips the file layer that read(2) goes through.
func Receive(fd int32, p []byte) (int, syscall.Errno) {
	if errno := Fault(CallReceive); errno != 0 {
		return 0, errno
	}
	return result(unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT, 0, 0))
}

// ReceiveUnix is Receive for a Unix socket, where a read also stops at bytes that came
// with descriptors. It reports that, and the kernel closes the descriptors.
func ReceiveUnix(fd int32, p []byte) (n int, stoppedEarly bool, errno syscall.Errno) {
	if errno := Fault(CallReceive); errno != 0 {
		return 0, false, errno
	}
	part := iovec(p)
	header := unix.Msghdr{Iov: &part, Iovlen: 1}
	n, errno = result(unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), unix.MSG_DONTWAIT))
	return n, header.Flags&unix.MSG_CTRUNC != 0, errno
}

// A Vector is the reusable argument of a gathering send.
type Vector struct {
	header unix.Msghdr
	parts  []unix.Iovec
}

// Set points the vector at parts, and returns its header.
func (v *Vector) Set(parts [][]byte) *unix.Msghdr {
	for _, p := range parts {
		v.parts = append(v.parts, iovec(p))
	}
	v.header.Iov = &v.parts[0]
	v.header.SetIovlen(len(v.parts))
	return &v.header
}

// Reset lets go of the parts.
func (v *Vector) Reset() {
	clear(v.parts)
	v.parts = v.parts[:0]
}

func iovec(p []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(p)}
	v.SetLen(len(p))
	return v
}

// Send writes parts to a stream, using scratch if there are several.
func Send(fd int32, parts [][]byte, scratch *Vector) (int, syscall.Errno) {
	if errno := Fault(CallSend); errno != 0 {
		return 0, errno
	}
	if p := parts[0]; len(parts) == 1 {
		return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), SendFlags, 0, 0))
	}
	defer scratch.Reset()
	return result(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(scratch.Set(parts))), SendFlags))
}

// SendPair is Send for two slices, which may be on the caller's stack.
func SendPair(fd int32, first, second []byte) (int, syscall.Errno) {
	if errno := Fault(CallSend); errno != 0 {
		return 0, errno
	}
	if len(second) == 0 {
		return result(unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(first))), uintptr(len(first)), SendFlags, 0, 0))
	}
	parts := [...]unix.Iovec{iovec(first), iovec(second)}
	header := unix.Msghdr{Iov: &parts[0], Iovlen: 2}
	return result(unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&header)), SendFlags))
}
