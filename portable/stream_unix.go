//go:build unix

package portable

import (
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/sys"
)

const hasDescriptors, canCopySockets = true, true

type rawStream struct {
	*rawPoller
	net.Conn
}

func newStream(conn net.Conn) (stream, error) {
	raw, ok := rawOf(conn)
	if !ok {
		return newPumpedStream(conn), nil
	}
	poller, err := newRawPoller(raw, isTCP(conn.LocalAddr()))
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
	err = sys.Control(raw, func(fd uintptr) error {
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
