package transport

import (
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

// packetIO is the part of a PacketConn that only its loop touches.
type packetIO struct {
	socket  backend.Socket
	batches *sys.DatagramSocket
	sending datagrams
	sent    int // of sending
	retry   *loop.Timeout

	awaitingInput, awaitingRoom, backingOff bool
	closing, aborted, freed                 bool
}

// packetOwner is a PacketConn as the loop sees it.
type packetOwner PacketConn

func (o *packetOwner) attach() {
	var err error
	if o.socket.Slot, err = loopio.Of(o.loop).Attach(o); err != nil {
		sys.Close(o.socket.FD)
		o.free()
		return
	}
	o.retry = o.loop.NewTimeout(func() {
		o.backingOff = false
		o.touch()
	})
	loopio.Of(o.loop).RequestFlush(o)
}

func (o *packetOwner) touch() {
	o.mu.Lock()
	defer o.mu.Unlock()
	(*PacketConn)(o).requestFlush()
}

func (o *packetOwner) backOff() {
	o.backingOff = true
	o.retry.Reset(retryDelay)
}

func (o *packetOwner) Complete(event *backend.Event) {
	if event.Op == backend.Writable {
		o.awaitingRoom = false
	} else if o.awaitingInput = false; event.Err == 0 && !o.closing {
		o.receive()
	}
	if event.Err != 0 && event.Err != syscall.ECANCELED {
		o.backOff()
	}
	o.touch()
}

func (o *packetOwner) receive() {
	received, errno := o.batches.Receive()
	// Any other error reports an earlier datagram's fate, and reading has cleared it.
	if errno == syscall.ENOMEM || errno == syscall.ENOBUFS {
		o.backOff()
	}
	for _, d := range received {
		if o.closing {
			return
		}
		_ = loopio.Of(o.loop).Guard(o.handler, func() { o.handler.OnPacket((*PacketConn)(o), d.Data, d.Peer) })
		poison(d.Data)
	}
}

func (o *packetOwner) Stop(stage loopio.Stage) {
	if stage == loopio.StageDrain {
		return
	}
	o.closing, o.aborted = true, o.aborted || stage == loopio.StageAbort
	o.mu.Lock()
	o.writesShut = true
	o.mu.Unlock()
	o.touch()
}

func (o *packetOwner) Flush() {
	if o.freed {
		return
	}
	o.mu.Lock()
	if o.flushRequested = false; len(o.sending.list) == 0 {
		o.sending, o.queued = o.queued, o.sending
	}
	o.mu.Unlock()
	drained := o.aborted || o.send()
	switch b := loopio.Of(o.loop).Backend(); {
	case !o.closing:
		if !o.awaitingInput && !o.backingOff {
			o.awaitingInput = true
			b.Start(backend.Readable, o.socket)
		}
	case !drained:
	case o.awaitingInput || o.awaitingRoom:
		b.Cancel(backend.Readable, o.socket)
		b.Cancel(backend.Writable, o.socket)
	default:
		o.retry.Stop()
		b.Release(o.socket)
		loopio.Of(o.loop).Detach(o.socket.Slot)
		o.free()
	}
}

// send hands over the current batch, and reports whether nothing is left.
func (o *packetOwner) send() (drained bool) {
	for o.sent < len(o.sending.list) {
		if o.awaitingRoom || o.backingOff {
			return false
		}
		n, errno := o.batches.Send(o.sending.list[o.sent:])
		switch o.sent += n; errno {
		case 0, syscall.EINTR:
		case syscall.EAGAIN:
			o.awaitingRoom = true
			loopio.Of(o.loop).Backend().Start(backend.Writable, o.socket)
		case syscall.ENOBUFS, syscall.ENOMEM:
			o.backOff()
		default:
			o.reportSendError(o.sending.list[o.sent], errno)
			o.sent++
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unsent -= o.sending.size
	o.sending.reset()
	if o.sent = 0; o.unsent > 0 {
		(*PacketConn)(o).requestFlush()
	}
	return o.unsent == 0
}

func (o *packetOwner) reportSendError(d sys.Datagram, errno syscall.Errno) {
	err := os.NewSyscallError("sendmmsg", errno)
	if h, ok := o.handler.(SendErrorHandler); ok {
		_ = loopio.Of(o.loop).Guard(h, func() { h.OnSendError((*PacketConn)(o), d.Peer, err) })
	} else {
		loopio.Of(o.loop).Logger().Debug("a datagram was not sent", "to", d.Peer, "error", err)
	}
}

func (o *packetOwner) free() {
	o.mu.Lock()
	o.writesShut = true
	o.queued.reset()
	o.mu.Unlock()
	o.sending.reset()
	o.freed = true
	_ = o.batches.Free() // unmapping its own mapping cannot fail
	close(o.done)
}
