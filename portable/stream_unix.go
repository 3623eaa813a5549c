//go:build unix

package portable

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const hasDescriptors, canCopySockets = true, true

// A rawPoller is the pollable of a descriptor. Only the backend closes that, and after its
// last call, so a call need not go through package net.
type rawPoller struct {
	raw               syscall.RawConn
	fd                int
	canRead, canWrite func(uintptr) bool // bound once, so that a wait does not allocate
}

func newRawPoller(raw syscall.RawConn) (*rawPoller, error) {
	p := &rawPoller{raw: raw}
	p.canRead = func(uintptr) bool { return p.Ready(false) }
	p.canWrite = func(uintptr) bool { return p.Ready(true) }
	return p, raw.Control(func(fd uintptr) { p.fd = int(fd) })
}

func (p *rawPoller) Ready(write bool) bool { return poll(p.fd, write) }

func (p *rawPoller) Await(write bool) {
	// After an error, such as a close, the next call on the socket does not wait either.
	if write {
		_ = p.raw.Write(p.canWrite)
	} else {
		_ = p.raw.Read(p.canRead)
	}
}

// poll, unlike a peek, leaves a pending error for the read.
func poll(fd int, write bool) bool {
	target := [1]unix.PollFd{pollFor(fd, write)}
	for {
		n, err := unix.Poll(target[:], 0)
		if errors.Is(err, unix.EINTR) || target[0].Revents&unix.POLLERR != 0 && discardReports(fd) {
			continue
		}
		return n != 0
	}
}

func pollFor(fd int, write bool) unix.PollFd {
	if write {
		return unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT}
	}
	return unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
}

// hasRawClient also undoes what any process with a copy of the socket can do: make it blocking.
func hasRawClient(raw syscall.RawConn) (ready bool) {
	_ = raw.Control(func(fd uintptr) { // a closed listener has no client
		_ = unix.SetNonblock(int(fd), true)
		ready = poll(int(fd), false)
	})
	return ready
}

type rawStream struct {
	*rawPoller
	net.Conn
}

func newStream(conn net.Conn) (stream, error) {
	raw, ok := rawOf(conn)
	if !ok {
		return newPumpedStream(conn), nil
	}
	poller, err := newRawPoller(raw)
	return &rawStream{poller, conn}, err
}

func (s *rawStream) ReadNow(p []byte) (int, syscall.Errno) {
	for {
		if n, errno := read(s.fd, p); errno != unix.EINTR {
			return n, errno
		}
	}
}

func (s *rawStream) WriteNow(parts [][]byte) (int, syscall.Errno) { return write(s.fd, parts) }

func (s *rawStream) Unacknowledged() int { return unacknowledged(s.fd) }

func (s *rawStream) CloseWrite() error { return closeWrite(s.Conn) }

func (s *rawStream) SetLinger(seconds int) error { return setLinger(s.Conn, seconds) }

// Close turns a linger time off, with which it would wait for the peer.
func (s *rawStream) Close() error {
	if linger, err := unix.GetsockoptLinger(s.fd, unix.SOL_SOCKET, unix.SO_LINGER); err == nil && linger.Onoff != 0 && linger.Linger != 0 {
		_ = s.SetLinger(-1) // it cannot fail on an open socket
	}
	return s.Conn.Close()
}

// copyFile returns another descriptor of a file or socket, and leaves its mode alone.
func copyFile(original syscall.Conn) (*os.File, error) {
	raw, err := original.SyscallConn()
	if err != nil {
		return nil, err
	}
	return copyDescriptor(raw)
}

func copyDescriptor(raw syscall.RawConn) (copied *os.File, err error) {
	err = control(raw, func(fd uintptr) error {
		syscall.ForkLock.RLock() // not every system can copy and mark in one call
		defer syscall.ForkLock.RUnlock()
		another, err := unix.Dup(int(fd))
		if err == nil {
			unix.CloseOnExec(another)
			copied = os.NewFile(uintptr(another), "copy")
		}
		return os.NewSyscallError("dup", err)
	})
	return copied, err
}
