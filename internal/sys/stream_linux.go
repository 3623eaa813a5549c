package sys

import (
	"os"
	"sync/atomic"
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

// Close closes a socket. Linux frees the descriptor even when close fails.
func Close(fd int32) {
	if anyOption.Load() {
		stopLingering(fd)
	}
	_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0)
}

// stopLingering keeps a close from waiting for the peer, as it would even on a non-blocking
// socket. The kernel sends the same, in the background.
func stopLingering(fd int32) {
	if linger := socketOption[unix.Linger](fd, unix.SO_LINGER); linger.Onoff != 0 && linger.Linger != 0 {
		_ = unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{}) // it cannot fail on an open socket
	}
}

// NewEvent returns an eventfd for Signal.
func NewEvent() (int32, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return int32(fd), os.NewSyscallError("eventfd", err)
}

// Signal raises an edge on an eventfd. Waiters watch edges, so nobody need read
// the counter, and 64 bits do not fill up.
func Signal(fd int32) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

// Map returns zeroed memory outside the Go heap, resident only once touched.
func Map(size int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		mappings.Add(1)
	}
	return memory, os.NewSyscallError("mmap", err)
}

// Unmap frees what Map returned.
func Unmap(memory []byte) error {
	mappings.Add(-1)
	return os.NewSyscallError("munmap", unix.Munmap(memory))
}

var mappings atomic.Int64

// Mappings counts what Map has returned and Unmap has not freed. The kernel merges
// such mappings with their neighbours, so a test cannot find a leak in /proc.
func Mappings() int64 { return mappings.Load() }

func result(n, _ uintptr, errno syscall.Errno) (int, syscall.Errno) {
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}
