package sys

import (
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

const (
	// messageBatch is the most messages in one system call.
	messageBatch = 32
	// Each buffer fits the largest message. The extra cache line puts the buffers' first
	// bytes in different cache sets.
	bufferStride = 64<<10 + 64
	// receiveControlSize leaves room for what the user's options put first, such as
	// timestamps.
	receiveControlSize = 512 + 64
)

// message is struct mmsghdr.
type message struct {
	header unix.Msghdr
	size   uint32
}

// A DatagramReader receives batches of datagrams, and splits those that the kernel has
// joined. It is not goroutine-safe.
type DatagramReader struct {
	fd        int32
	bound     netip.Addr
	buffers   []byte
	messages  [messageBatch]message
	parts     [messageBatch]unix.Iovec
	addresses [messageBatch]rawAddress
	controls  [messageBatch][receiveControlSize]byte
	received  []backend.Datagram
}

// NewDatagramReader reads a UDP socket that is bound to the given address.
func NewDatagramReader(fd int32, bound netip.Addr) (*DatagramReader, error) {
	buffers, err := Map(messageBatch * bufferStride)
	if err != nil {
		return nil, err
	}
	r := &DatagramReader{fd: fd, bound: bound, buffers: buffers}
	for i := range r.messages {
		r.parts[i] = iovec(buffers[i*bufferStride:][:bufferStride])
		h := &r.messages[i].header
		*h = unix.Msghdr{Name: (*byte)(unsafe.Pointer(&r.addresses[i])), Namelen: unix.SizeofSockaddrInet6, Iov: &r.parts[i], Iovlen: 1, Control: &r.controls[i][0]}
		h.SetControllen(receiveControlSize)
	}
	return r, nil
}

// Free releases the buffers.
func (r *DatagramReader) Free() {
	_ = Unmap(r.buffers) // unmapping its own mapping cannot fail
}

// Receive returns the waiting datagrams, valid until the next call.
func (r *DatagramReader) Receive() ([]backend.Datagram, syscall.Errno) {
	if errno := Fault(CallReceiveDatagrams); errno != 0 {
		return nil, errno
	}
	n, errno := result(unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(r.fd), uintptr(unsafe.Pointer(&r.messages)), messageBatch, unix.MSG_DONTWAIT, 0, 0))
	r.received = r.received[:0]
	for i := range n {
		m := &r.messages[i]
		d := backend.Datagram{Peer: r.addresses[i].get(r.fd), Destination: r.bound}
		segment := parseControl(r.fd, r.controls[i][:m.header.Controllen], &d)
		m.header.SetControllen(receiveControlSize)
		data := r.buffers[i*bufferStride:][:m.size:m.size]
		for ; segment > 0 && len(data) > segment; data = data[segment:] {
			d.Data = data[:segment:segment]
			r.received = append(r.received, d)
		}
		d.Data = data
		r.received = append(r.received, d)
	}
	return r.received, errno
}
