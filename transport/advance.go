package transport

import (
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/optional"
)

// Bits of Conn.signals. Any goroutine sets them, and advance takes them.
const (
	flushRequested uint32 = 1 << iota
	offerAgain            // kept input deserves another look, as after a pause
	crossedHigh           // output has passed the high watermark, even if that is over
	sentElsewhere         // by another goroutine, which cannot tell the clocks or a shutdown
	replyAwaited          // the handler has left a request for another goroutine to answer
)

// touch has the loop advance the connection at its next flush. It is goroutine-safe.
func (c *Conn) touch() {
	if c.signals.Load()&flushRequested == 0 { // inlined, for all but a phase's first write
		c.requestFlush()
	}
}

func (c *Conn) requestFlush() {
	if c.signals.Or(flushRequested)&flushRequested == 0 && !c.Closed() {
		c.home.io.RequestFlush((*connOwner)(c))
	}
}

// connOwner is a Conn as the loop sees it, which keeps these methods off Conn.
type connOwner Conn

func (o *connOwner) Flush() { (*Conn)(o).advance() }

func (o *connOwner) Complete(event *backend.Event) {
	switch c := (*Conn)(o); {
	case event.Op == backend.Send:
		c.sent(event.N, event.Err)
	case event.More:
		c.received(event.Data)
	case event.Op == backend.Receive:
		c.receiveEnded(event.Err)
	case event.Op == backend.Readable:
		c.splicer().waitEnded(event.Err)
	default:
		c.sender = senderIdle
		if err := c.judge("poll", event.Err); err != nil {
			c.breakWrites(err)
		} else if event.Err == 0 {
			c.roomCame()
		}
	}
}

// judge returns the error of a call on the socket, or nil if advance may try it again.
func (c *Conn) judge(call string, errno syscall.Errno) error {
	c.touch()
	switch {
	case errno == syscall.ENOBUFS || errno == syscall.ENOMEM:
		c.backOff()
	case isFatal(errno):
		return os.NewSyscallError(call, errno)
	}
	return nil
}

func isFatal(errno syscall.Errno) bool {
	switch errno {
	case 0, syscall.EAGAIN, syscall.EINTR, syscall.ECANCELED, syscall.ENOBUFS, syscall.ENOMEM:
		return false
	default:
		return true
	}
}

// advance brings the connection in line with its status. Everything that changes that ends
// up here, at the next flush, so no callback runs inside another.
func (c *Conn) advance() {
	signals := c.signals.Swap(0)
	if signals&sentElsewhere != 0 {
		c.noteWrite()
		c.noteAnswer()
	}
	if c.status().phase < phaseClosing && c.opened {
		c.deliverPending(signals)
	}
	if c.status().write == writeBroken {
		c.windDownBroken()
	}
	if c.status().phase < phaseAborting {
		c.updateReceive()
		if c.send(); c.status().pressure != pressureNone {
			c.watchRoom()
		}
	}
	switch s := c.status(); {
	case s.phase == phaseClosed:
	case s.phase == phaseAborting || s.finished():
		c.tearDown()
	default:
		c.updateClocks()
	}
}

// open starts the connection's life with its handler.
func (c *Conn) open() {
	c.markOpen()
	c.startClocks()
	c.call(func() { (*c.handler).OnOpen(c) })
}

// deliverPending makes the callbacks that were waiting for a change of state.
func (c *Conn) deliverPending(signals uint32) {
	if c.unoffered || signals&offerAgain != 0 && c.kept.Len() > 0 {
		c.offerKept()
	}
	// Even a crossing that is already over is told: a writer may be waiting for its end.
	if signals&crossedHigh != 0 && !c.toldUnwritable() && !c.status().failed() {
		c.tellWritability(false)
	}
	if s := c.status(); c.toldUnwritable() && s.pressure == pressureNone && !s.failed() {
		c.tellWritability(true)
	}
	if c.status().read == readEnded && c.inputIsDelivered() && c.mayDeliver() {
		c.tellEOF()
	}
	if c.drain == drainDue {
		c.tellDrain()
	}
	if c.status().phase == phaseFinishing && c.holds.Load() == 0 {
		if c.takeBroadcasts(); c.Unsent() == 0 && !c.hasRequestWaiting() {
			c.beginClose(nil)
		}
	}
}

func (c *Conn) toldUnwritable() bool {
	x := c.extras.Load()
	return x != nil && x.toldUnwritable
}

func (c *Conn) tellWritability(writable bool) {
	c.needExtras().toldUnwritable = !writable
	if h, ok := optional.Find[WritabilityHandler](*c.handler); ok {
		c.call(func() { h.OnWritability(c, writable) })
	}
}

func (c *Conn) tellEOF() {
	c.endReads(readDone)
	h, takesOver := optional.Find[EOFHandler](*c.handler)
	switch cutShort := c.layer().cutShort(); {
	// A write fails with EPIPE only if the peer's FIN came before its reset.
	case c.status().failed() && !errors.Is(c.Cause(), syscall.EPIPE):
	case cutShort != nil:
		c.finish(cutShort)
	case takesOver:
		c.call(func() { h.OnEOF(c) })
	default:
		c.finish(io.EOF)
	}
}

// windDownBroken ends a connection that can no longer send, once the handler has had the
// input that arrived before.
func (c *Conn) windDownBroken() {
	if c.status().phase >= phaseAborting || c.sender == senderSending {
		return
	}
	c.mu.Lock()
	c.dropOutput()
	c.mu.Unlock()
	switch s := c.status(); {
	case s.phase == phaseClosing:
		c.abort(nil)
	case s.read == readOpen && !c.hasInput():
		c.socketEnded()
	case s.read == readDone, s.read == readEnded && c.inputIsDelivered() && !c.mayDeliver():
		c.abort(nil)
	case c.toldUnwritable() && !c.mayDeliver():
		c.tellWritability(true) // the close may be far off, and a waiting writer must fail now
	}
}
