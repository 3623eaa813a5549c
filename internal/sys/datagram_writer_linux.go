package sys

import (
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

const (
	// maxDatagrams bounds the work of one call, since the kernel may split every message.
	maxDatagrams = 256
	// The kernel's limits on one message that it is to split.
	maxSegments, maxSegmentedSize = 64, 65507
	// refusalCalls is how many calls send singly once the kernel has refused to split. The
	// refusal came from one route, and the socket may have others.
	refusalCalls = 256
	// sendControlSize fits a source and a segment size.
	sendControlSize = 64
)

// A datagramWriter sends batches of datagrams. A run of one size to one peer goes down the
// kernel's stack as one message, and is split at the bottom or by the device.
type datagramWriter struct {
	fd             int32
	ipv6           bool
	connected      bool
	canSegment     bool
	refusedSize    int // datagrams of this size or more are sent singly
	refusedForNext int // for so many more calls
	*outBatch          // during a call
}

// An outBatch is the arguments of one call.
type outBatch struct {
	messages  [messageBatch]message
	counts    [messageBatch]int // of datagrams in each message
	addresses [messageBatch]rawAddress
	controls  [messageBatch][sendControlSize]byte
	parts     [maxDatagrams]unix.Iovec
}

var outBatches = sync.Pool{New: func() any { return new(outBatch) }}

// Send sends some datagrams from the front and returns how many, or the first one's error.
func (w *datagramWriter) Send(datagrams []backend.Datagram) (int, syscall.Errno) {
	if errno := Fault(CallSendDatagrams); errno != 0 {
		return 0, errno
	}
	w.outBatch = outBatches.Get().(*outBatch)
	defer func() {
		outBatches.Put(w.outBatch)
		w.outBatch = nil
	}()
	datagrams = datagrams[:min(len(datagrams), maxDatagrams)]
	w.refusedForNext = max(w.refusedForNext-1, 0)
	n, errno := w.send(datagrams)
	// The route's MTU is below the size, or it leads through IPsec or has no checksums.
	if w.counts[0] > 1 && (errno == unix.EINVAL || errno == unix.EMSGSIZE || errno == unix.EIO) {
		w.refusedSize, w.refusedForNext = len(datagrams[0].Data), refusalCalls
		return w.send(datagrams)
	}
	return n, errno
}

func (w *datagramWriter) send(datagrams []backend.Datagram) (sent int, errno syscall.Errno) {
	var messages, parts int
	for ; messages < messageBatch && len(datagrams) > 0; messages++ {
		run := datagrams[:w.runLength(datagrams)]
		vector := gather(w.parts[parts:parts], run)
		w.fill(messages, run, vector)
		datagrams, parts = datagrams[len(run):], parts+len(vector)
	}
	messages, errno = result(unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(w.fd), uintptr(unsafe.Pointer(&w.messages)), uintptr(messages), SendFlags, 0, 0))
	clear(w.parts[:parts])
	for _, count := range w.counts[:messages] {
		sent += count
	}
	return sent, errno
}

// runLength counts the datagrams at the front that can be one message. The last may be
// shorter than the others, but not empty.
func (w *datagramWriter) runLength(datagrams []backend.Datagram) int {
	first := &datagrams[0]
	size := len(first.Data)
	if !w.canSegment || w.refusedForNext > 0 && size >= w.refusedSize {
		return 1
	}
	n := 1
	for ; n < min(len(datagrams), maxSegments) && len(datagrams[n-1].Data) == size; n++ {
		d := &datagrams[n]
		if d.Peer != first.Peer || d.Source != first.Source || len(d.Data) == 0 || len(d.Data) > size || n*size+len(d.Data) > maxSegmentedSize {
			break
		}
	}
	return n
}

// gather appends the datagrams' bytes to vector, as one part where they are neighbours.
func gather(vector []unix.Iovec, run []backend.Datagram) []unix.Iovec {
	part := run[0].Data
	for i := range run[1:] {
		if next := run[i+1].Data; cap(part)-len(part) >= len(next) && &part[:len(part)+1][len(part)] == &next[0] {
			part = part[:len(part)+len(next)]
		} else {
			vector, part = append(vector, iovec(part)), next
		}
	}
	return append(vector, iovec(part))
}

func (w *datagramWriter) fill(i int, run []backend.Datagram, vector []unix.Iovec) {
	w.counts[i] = len(run)
	first, h := &run[0], &w.messages[i].header
	*h = unix.Msghdr{Iov: &vector[0], Control: &w.controls[i][0]}
	h.SetIovlen(len(vector))
	if !w.connected { // naming the peer would cost a look-up of its route
		h.Name, h.Namelen = (*byte)(unsafe.Pointer(&w.addresses[i])), w.addresses[i].set(w.fd, first.Peer, w.ipv6)
	}
	control := w.controls[i][:0]
	if first.Source.IsValid() {
		control = appendSource(w.fd, control, first.Source)
	}
	if len(run) > 1 {
		control = appendControl(control, unix.SOL_UDP, unix.UDP_SEGMENT, uint16(len(first.Data)))
	}
	h.SetControllen(len(control))
}
