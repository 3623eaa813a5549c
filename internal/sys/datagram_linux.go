package sys

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	datagramBatch = 32
	// Each buffer fits the largest datagram. The extra cache line puts the
	// buffers' first bytes in different cache sets.
	datagramStride = 64<<10 + 64
)

// message is struct mmsghdr.
type message struct {
	header unix.Msghdr
	size   uint32
}

type messages struct {
	headers   [datagramBatch]message
	parts     [datagramBatch]unix.Iovec
	addresses [datagramBatch]rawAddress
}

func (m *messages) link() {
	for i := range m.headers {
		h := &m.headers[i].header
		h.Name, h.Namelen, h.Iov = (*byte)(unsafe.Pointer(&m.addresses[i])), unix.SizeofSockaddrInet6, &m.parts[i]
		h.SetIovlen(1)
	}
}

// A DatagramSocket moves batches of datagrams, one system call each way. It is
// not goroutine-safe.
type DatagramSocket struct {
	fd       int32
	ipv6     bool
	buffers  []byte
	in, out  messages
	received [datagramBatch]Datagram
}

// NewDatagramSocket wraps a UDP socket, which stays the caller's to close.
func NewDatagramSocket(fd int32) (*DatagramSocket, error) {
	buffers, err := Map(datagramBatch * datagramStride)
	if err != nil {
		return nil, err
	}
	s := &DatagramSocket{fd: fd, buffers: buffers}
	family, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("getsockopt", err), s.Free())
	}
	s.ipv6 = family == unix.AF_INET6
	s.in.link()
	s.out.link()
	for i := range s.in.parts {
		s.in.parts[i] = iovec(buffers[i*datagramStride:][:datagramStride])
	}
	return s, nil
}

// Free releases the receive buffers.
func (s *DatagramSocket) Free() error { return Unmap(s.buffers) }

// Receive returns the waiting datagrams, valid until the next call.
func (s *DatagramSocket) Receive() ([]Datagram, syscall.Errno) {
	if errno := Fault(CallReceiveDatagrams); errno != 0 {
		return nil, errno
	}
	n, errno := result(unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&s.in.headers)), datagramBatch, unix.MSG_DONTWAIT, 0, 0))
	for i := range n {
		size := s.in.headers[i].size
		s.received[i] = Datagram{s.buffers[i*datagramStride:][:size:size], s.in.addresses[i].get()}
	}
	return s.received[:n], errno
}

// Send sends some datagrams from the front and returns how many. An error belongs
// to the first.
func (s *DatagramSocket) Send(datagrams []Datagram) (int, syscall.Errno) {
	if errno := Fault(CallSendDatagrams); errno != 0 {
		return 0, errno
	}
	count := min(len(datagrams), datagramBatch)
	for i, d := range datagrams[:count] {
		s.out.parts[i] = iovec(d.Data)
		s.out.headers[i].header.Namelen = s.out.addresses[i].set(d.Peer, s.ipv6)
	}
	defer clear(s.out.parts[:count])
	return result(unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&s.out.headers)), uintptr(count), SendFlags, 0, 0))
}
