package sys

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poll returns which of the events, POLLERR and POLLHUP hold now.
func Poll(fd int32, events int16) int16 {
	target, now := unix.PollFd{Fd: fd, Events: events}, unix.Timespec{}
	// A signal fails the call only if none holds.
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&target)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return target.Revents
}

// Readable reports whether a read or an accept would not block.
func Readable(fd int32) bool { return Poll(fd, unix.POLLIN)&(unix.POLLIN|unix.POLLHUP) != 0 }

// MakesReports reports whether each send puts a report, here a timestamp, on a socket's
// error queue.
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
