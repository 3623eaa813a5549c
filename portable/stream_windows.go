package portable

import (
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/fairloop/fairloop/internal/sys"
)

// A socket belongs to one completion port for good, so package net cannot use a copy.
const hasDescriptors, canCopySockets = true, false

type descriptor = syscall.Handle

// SO_REUSEADDR is no substitute: it lets any program take the port.
const reusePort = 0

const (
	// maxSend bounds one send, all of which Windows takes unless its buffer is already full.
	maxSend = 256 << 10
	// spoolSize can be small, since that write only has to wait for room.
	spoolSize = 512
)

// Package windows lacks these.
const (
	pollRead, pollWrite = 0x100, 0x10 // POLLRDNORM, POLLWRNORM
	nonBlocking         = 0x8004667e  // FIONBIO
	unreadBytes         = 0x4004667f  // FIONREAD
)

var (
	wsaPoll    = windows.NewLazySystemDLL("ws2_32.dll").NewProc("WSAPoll")
	reopenFile = windows.NewLazySystemDLL("kernel32.dll").NewProc("ReOpenFile")
)

// The pointers that this file passes through package unsafe are to local variables, for
// calls that are not overlapped, so Windows is done with them when the call returns.

// A rawPoller is the pollable of a socket. Every call goes through package net, since the
// owner of an adopted socket can still close it.
type rawPoller struct{ raw syscall.RawConn }

func newRawPoller(raw syscall.RawConn, _ bool) (*rawPoller, error) { return &rawPoller{raw}, nil }

func (p *rawPoller) Ready(write bool) bool {
	ready := true
	_ = p.raw.Control(func(fd uintptr) { ready = poll(fd, write) }) // a call on a closed socket does not wait
	return ready
}

// Await cannot wait for room. A stream's spool does that, and a datagram needs none.
func (p *rawPoller) Await(write bool) {
	if !write {
		_ = p.raw.Read(func(fd uintptr) bool { return poll(fd, false) }) // the next read finds the error too
	}
}

func poll(fd uintptr, write bool) bool {
	target := struct {
		fd              uintptr
		events, revents int16
	}{fd: fd, events: pollRead}
	if write {
		target.events = pollWrite
	}
	n, _, _ := wsaPoll.Call(uintptr(unsafe.Pointer(&target)), 1, 0)
	return int32(n) != 0
}

func hasRawClient(raw syscall.RawConn) (ready bool) {
	_ = raw.Control(func(fd uintptr) { ready = poll(fd, false) }) // a closed listener has no client
	return ready
}

// A rawStream makes its own calls in non-blocking mode, which the overlapped calls of
// package net ignore. Once the socket is full, one of those writes the spool.
type rawStream struct {
	*spool
	poller  rawPoller
	buffers []windows.WSABuf
}

func newStream(conn net.Conn) (stream, error) {
	raw, ok := rawOf(conn)
	if !ok {
		return newPumpedStream(conn), nil
	}
	return &rawStream{spool: &spool{conn: conn, size: spoolSize}, poller: rawPoller{raw}}, sys.Control(raw, func(fd uintptr) error {
		on, size := uint32(1), uint32(0)
		return os.NewSyscallError("ioctl", windows.WSAIoctl(windows.Handle(fd), nonBlocking, (*byte)(unsafe.Pointer(&on)), 4, nil, 0, &size, nil, 0))
	})
}

func (s *rawStream) Ready(write bool) bool {
	if write {
		return s.isEmpty()
	}
	return s.hasBytes() || s.poller.Ready(false)
}

// hasBytes also sees those that a poll hides while a watcher's read is completing.
func (s *rawStream) hasBytes() bool {
	var waiting, size uint32
	err := sys.Control(s.poller.raw, func(fd uintptr) error {
		return windows.WSAIoctl(windows.Handle(fd), unreadBytes, nil, 0, (*byte)(unsafe.Pointer(&waiting)), 4, &size, nil, 0)
	})
	return err == nil && waiting > 0
}

func (s *rawStream) Await(write bool) {
	if write {
		s.awaitEmpty()
	} else {
		s.poller.Await(false)
	}
}

func (s *rawStream) ReadNow(p []byte) (int, syscall.Errno) {
	var n, flags uint32
	err := sys.Control(s.poller.raw, func(fd uintptr) error {
		return windows.WSARecv(windows.Handle(fd), &windows.WSABuf{Len: uint32(len(p)), Buf: &p[0]}, 1, &n, &flags, nil, nil)
	})
	if err != nil {
		return 0, errnoOf(err)
	}
	return int(n), 0
}

func (s *rawStream) WriteNow(parts [][]byte) (int, syscall.Errno) {
	if errno := s.refusal(); errno != 0 {
		return 0, errno
	}
	room := maxSend
	for _, p := range parts {
		if size := min(len(p), room); size > 0 {
			s.buffers, room = append(s.buffers, windows.WSABuf{Len: uint32(size), Buf: &p[0]}), room-size
		}
	}
	if len(s.buffers) == 0 {
		return 0, 0
	}
	var n uint32
	errno := errnoOf(sys.Control(s.poller.raw, func(fd uintptr) error {
		return windows.WSASend(windows.Handle(fd), &s.buffers[0], uint32(len(s.buffers)), &n, 0, nil, nil)
	}))
	clear(s.buffers)
	switch s.buffers = s.buffers[:0]; errno {
	case 0:
		return int(n), 0
	case syscall.EAGAIN:
		return s.spool.WriteNow(parts)
	default:
		return 0, errno
	}
}

// copyFile opens a file again. A duplicate would share its position, which ReadAt moves here.
func copyFile(original syscall.Conn) (copied *os.File, err error) {
	raw, err := original.SyscallConn()
	if err != nil {
		return nil, err
	}
	err = sys.Control(raw, func(fd uintptr) error {
		const sharing = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
		handle, _, err := reopenFile.Call(fd, windows.GENERIC_READ, sharing, 0)
		if windows.Handle(handle) == windows.InvalidHandle {
			return os.NewSyscallError("ReOpenFile", err)
		}
		copied = os.NewFile(handle, "copy")
		return nil
	})
	return copied, err
}
