package transport

import (
	"net/netip"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
)

// datagramsPerTurn is how many datagrams a handler gets before others have their turn.
const datagramsPerTurn = 128

// A packetPhase is a step in a socket's life. It only moves forward.
type packetPhase uint8

const (
	packetOpen packetPhase = iota
	// packetReplying belongs to a server that is draining. It no longer reads.
	packetReplying
	// packetClosing sends what is queued.
	packetClosing
	packetAborted
	packetClosed
)

// packetIO is the part of a PacketConn that only its loop touches.
type packetIO struct {
	waits     readiness
	phase     packetPhase
	turnAsked bool

	received []backend.Datagram // and not yet handled
	current  *backend.Datagram  // during OnPacket

	sending datagrams
	sent    int           // of sending
	doubt   syscall.Errno // of the next one's first try
}

// packetOwner is a PacketConn as the loop sees it.
type packetOwner PacketConn

func (o *packetOwner) attach() {
	if o.waits.attach(o.loop, o, o.socket.FD(), o.touch) != nil {
		o.free()
		return
	}
	loopio.Of(o.loop).RequestFlush(o)
}

func (o *packetOwner) touch() {
	o.mu.Lock()
	defer o.mu.Unlock()
	(*PacketConn)(o).requestFlush()
}

func (o *packetOwner) Complete(event *backend.Event) {
	if o.waits.complete(event) && event.Op == backend.Readable && o.phase == packetOpen {
		o.receive()
	}
	o.touch()
}

func (o *packetOwner) receive() {
	var errno syscall.Errno
	o.received, errno = o.socket.Receive()
	o.deliver(datagramsPerTurn)
	switch errno {
	case 0, syscall.EAGAIN, syscall.EINTR:
	case syscall.ENOMEM, syscall.ENOBUFS:
		o.waits.backOff()
	default:
		o.reportEarlier(errno)
	}
}

func (o *packetOwner) deliver(limit int) {
	for ; limit > 0 && len(o.received) > 0; limit-- {
		d := &o.received[0]
		if o.received = o.received[1:]; d.ToMany && o.role == servingUnicast {
			continue
		}
		o.current = d
		_ = loopio.Of(o.loop).Guard(o.handler, func() { o.handler.OnPacket((*PacketConn)(o), d.Data, d.Peer) })
		o.current = nil
		poison(d.Data)
	}
	if len(o.received) == 0 {
		o.received = nil
		if recycler, ok := o.socket.(backend.Recycler); ok {
			recycler.Recycle()
		}
	}
}

func (o *packetOwner) Stop(stage loopio.Stage) {
	switch stage {
	case loopio.StageDrain:
		if o.role != standalone {
			o.phase = max(o.phase, packetReplying)
			o.deliver(len(o.received)) // while the work that they start still counts
		}
	case loopio.StageFinish:
		o.deliver(len(o.received))
		o.beginClose()
	case loopio.StageAbort:
		o.phase = packetAborted
		o.beginClose()
	}
}

func (o *packetOwner) beginClose() {
	o.phase, o.received = max(o.phase, packetClosing), nil
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writesShut = true
	(*PacketConn)(o).requestFlush()
}

// Flush sends one batch, so that replies leave at once. A backlog goes in turns.
func (o *packetOwner) Flush() {
	o.mu.Lock()
	o.flushRequested = false
	o.mu.Unlock()
	if !o.turnAsked {
		o.send()
	}
	o.advance()
}

func (o *packetOwner) TakeTurn() {
	o.turnAsked = false
	o.deliver(datagramsPerTurn)
	o.send()
	o.advance()
}

// advance arranges for what is left to do.
func (o *packetOwner) advance() {
	if o.phase == packetClosed {
		return
	}
	hasOutput := o.phase < packetAborted && o.takeQueued()
	if o.phase >= packetClosing && !hasOutput {
		if o.waits.release() {
			o.free()
		}
		return
	}
	if o.phase == packetOpen && len(o.received) == 0 {
		o.waits.start(backend.Readable)
	}
	if !o.turnAsked && (len(o.received) > 0 || hasOutput && o.waits.idle(backend.Writable)) {
		o.turnAsked = true
		loopio.Of(o.loop).RequestTurn(o)
	}
}

// takeQueued moves on to the next batch once the last is sent, and reports whether there is
// anything to send.
func (o *packetOwner) takeQueued() bool {
	if o.sent < len(o.sending.list) {
		return true
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unsent -= o.sending.size
	o.sending.reset()
	o.sending, o.queued, o.sent = o.queued, o.sending, 0
	return len(o.sending.list) > 0
}

func (o *packetOwner) send() {
	if o.phase >= packetAborted || !o.waits.idle(backend.Writable) || !o.takeQueued() {
		return
	}
	n, errno := o.socket.Send(o.sending.list[o.sent:])
	switch o.sent += n; errno {
	case 0:
		if earlier := o.doubt; earlier != 0 {
			o.doubt = 0
			o.reportEarlier(earlier)
		}
	case syscall.EINTR:
	case syscall.EAGAIN:
		o.waits.start(backend.Writable)
	case syscall.ENOBUFS, syscall.ENOMEM:
		o.waits.backOff()
	default:
		o.refused(errno)
	}
}

// refused gives a datagram a second try, since a send also fails to tell of an earlier one.
func (o *packetOwner) refused(errno syscall.Errno) {
	if o.doubt == 0 {
		o.doubt = errno
		return
	}
	o.doubt = 0
	o.sent++
	o.report(o.sending.list[o.sent-1].Peer, errno)
}

// reportEarlier passes on the fate of an earlier datagram, if it is known where that went.
func (o *packetOwner) reportEarlier(errno syscall.Errno) {
	if o.peer.IsValid() {
		o.report(o.peer, errno)
	}
}

func (o *packetOwner) report(to netip.AddrPort, errno syscall.Errno) {
	err := os.NewSyscallError("send", errno)
	if h, ok := o.handler.(SendErrorHandler); ok {
		_ = loopio.Of(o.loop).Guard(h, func() { h.OnSendError((*PacketConn)(o), to, err) })
	} else {
		loopio.Of(o.loop).Logger().Debug("a datagram was not delivered", "to", to, "error", err)
	}
}

func (o *packetOwner) free() {
	o.mu.Lock()
	o.writesShut = true
	o.queued.reset()
	o.mu.Unlock()
	o.sending.reset()
	o.phase = packetClosed
	o.socket.Close()
	close(o.done)
}
