package sys

import (
	"net/netip"
	"sync"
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

// message is struct mmsghdr. Its header has a *byte for a name of any type, which only the
// kernel follows.
type message struct {
	header unix.Msghdr
	size   uint32
}

// An inBatch is the room for one call. It is 2 MiB, of which only what datagrams reach is
// ever touched, and is shared by all the sockets that are not being read.
type inBatch struct {
	buffers   []byte
	controls  []byte
	messages  [messageBatch]message
	parts     [messageBatch]unix.Iovec
	addresses [messageBatch]rawAddress
	received  []backend.Datagram
}

var inBatches = sync.Pool{New: func() any {
	b := &inBatch{buffers: make([]byte, messageBatch*bufferStride), controls: make([]byte, messageBatch*receiveControlSize)}
	for i := range b.messages {
		b.parts[i] = iovec(b.buffers[i*bufferStride:][:bufferStride])
		h := &b.messages[i].header
		*h = unix.Msghdr{Name: (*byte)(unsafe.Pointer(&b.addresses[i])), Namelen: unix.SizeofSockaddrInet6, Iov: &b.parts[i], Iovlen: 1, Control: &b.controls[i*receiveControlSize]}
		h.SetControllen(receiveControlSize)
	}
	return b
}}

// A datagramReader receives batches of datagrams, and splits those that the kernel has
// joined.
type datagramReader struct {
	fd    int32
	bound netip.Addr
	*inBatch
}

// Recycle gives up the datagrams that Receive returned. The reader can still be used.
func (r *datagramReader) Recycle() {
	if r.inBatch != nil {
		inBatches.Put(r.inBatch)
		r.inBatch = nil
	}
}

// Receive returns the waiting datagrams, valid until the next call or Recycle.
func (r *datagramReader) Receive() ([]backend.Datagram, syscall.Errno) {
	if errno := Fault(CallReceiveDatagrams); errno != 0 {
		return nil, errno
	}
	if r.inBatch == nil {
		r.inBatch = inBatches.Get().(*inBatch)
	}
	n, errno := result(unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(r.fd), uintptr(unsafe.Pointer(&r.messages)), messageBatch, unix.MSG_DONTWAIT, 0, 0))
	r.received = r.received[:0]
	for i := range n {
		m := &r.messages[i]
		d := backend.Datagram{Peer: r.addresses[i].get(r.fd), Destination: r.bound}
		segment := parseControl(r.fd, r.controls[i*receiveControlSize:][:m.header.Controllen], &d)
		m.header.Namelen = unix.SizeofSockaddrInet6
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
