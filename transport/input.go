package transport

import (
	"fmt"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/race"
)

const (
	// The messages of one read get about inputTurn a round, checked every callsPerLook.
	inputTurn    = time.Millisecond
	callsPerLook = 32
)

// Unconsumed returns the number of kept bytes. In OnEOF and OnClose, those are an
// incomplete message. It is not goroutine-safe: call it on the loop, and not from
// OnData.
func (c *Conn) Unconsumed() int {
	c.mustBeOnLoop("Unconsumed")
	return c.kept.Len()
}

// Unread puts a copy of p in front of the unconsumed input, for a handler that has read
// ahead and now gives way to another. It is not goroutine-safe: call it on the loop, and not
// from OnData.
func (c *Conn) Unread(p []byte) {
	if c.mustBeOnLoop("Unread"); len(p) == 0 || c.Closed() {
		return
	}
	var joined buffer.Input
	joined.Append(p)
	joined.Append(c.kept.Bytes())
	c.kept.Consume(c.kept.Len())
	c.kept = joined
	c.restartInput()
}

func (c *Conn) mayDeliver() bool {
	s := c.status()
	return c.pauses.Load()&^receivePause == 0 && s.pressure != pressureOnInput && s.phase < phaseClosing
}

// inputIsDelivered reports whether the handler has seen all that is kept.
func (c *Conn) inputIsDelivered() bool {
	return c.kept.Len() == 0 || !c.unoffered && c.signals.Load()&offerAgain == 0
}

// hasInput looks at the socket.
func (c *Conn) hasInput() bool {
	return c.status().read == readOpen && c.home.io.Backend().HasInput(c.socket())
}

// wantsInput reports whether to read. A pause by the connection's own output usually ends
// with the next send, so that stops reading only once input is piling up.
func (c *Conn) wantsInput() bool {
	switch s := c.status(); {
	case s.read != readOpen, c.isBackingOff(), c.layer().congested(c):
		return false
	case s.phase == phaseClosing:
		return !c.hasDiscardedEnough()
	case c.isShakingHands(): // a pause holds back only the handler's input
		return true
	case c.unoffered:
		return false
	default: // a broken connection must find out whether any input is left
		return c.pauses.Load()&^upgradePause == 0 || s.write == writeBroken
	}
}

func (c *Conn) updateReceive() {
	wanted := c.wantsInput()
	if s := c.splicer(); s != nil && s.takesOver(wanted) {
		wanted = false
	}
	switch {
	case wanted && !c.receiving:
		c.receiving = true
		c.home.io.Backend().Start(backend.Receive, c.socket())
	case !wanted && c.receiving:
		c.home.io.Backend().Cancel(backend.Receive, c.socket())
	}
}

// received takes bytes from the socket.
func (c *Conn) received(data []byte) {
	c.countReceived(len(data))
	s := c.status()
	if s.read != readOpen || s.phase >= phaseAborting {
		return
	}
	if c.noteRead(len(data)); s.write == writeBroken || c.drain == drainLastCall {
		c.touch()
	}
	c.layer().receive(c, data)
}

func (c *Conn) countReceived(n int) {
	c.bytesIn.Add(uint64(n))
	if s := c.home.shard; s != nil {
		s.bytesIn.Add(uint64(n))
	}
}

func (c *Conn) receiveEnded(errno syscall.Errno) {
	c.receiving = false
	if err := c.judge("read", errno); err != nil {
		c.breakReads(err)
	} else if errno != 0 {
		return
	}
	c.socketEnded()
}

// socketEnded takes c.mu before anything is told, so a direct send that has taken the
// socket's error has recorded it.
func (c *Conn) socketEnded() {
	if c.status().read == readOpen {
		c.endReads(readSocketEnded)
		c.layer().socketEnded(c)
	}
}

// input offers the stream's next bytes, straight from the receive buffer unless
// there is kept input for them to follow.
func (c *Conn) input(data []byte) {
	if c.status().phase >= phaseClosing {
		return
	}
	if c.kept.Len() > 0 {
		c.kept.Append(data)
		poison(data)
		c.offerKept()
	} else if rest := data[c.offer(data):]; len(rest) > 0 {
		c.kept.Append(rest)
		poison(rest)
		c.checkKept()
	}
	if c.unoffered || c.drain == drainDue {
		c.touch()
	}
	c.awaitReply()
}

func (c *Conn) offerKept() {
	c.kept.Consume(c.offer(c.kept.Bytes()))
	c.checkKept()
}

// takeKept hands the kept input to a layer.
func (c *Conn) takeKept() (kept buffer.Input) {
	kept, c.kept, c.unoffered = c.kept, buffer.Input{}, false
	c.checkKept()
	return kept
}

// checkKept spares input that a pause holds back from the cap. Reading has stopped,
// and how much had been read by then is neither the peer's doing nor the handler's.
func (c *Conn) checkKept() {
	if c.kept.Len() > c.home.options.MaxInput && !c.unoffered {
		c.abort(ErrInputLimit)
	} else if held := units(c.kept.Held()); held != c.keptUnits {
		c.mu.Lock()
		c.keptUnits = held
		c.unlockAndCharge()
	}
}

// offer calls OnData for as long as it consumes, and returns the total.
func (c *Conn) offer(data []byte) (total int) {
	c.unoffered, c.exchange = false, max(c.exchange, exchangeAsked)
	c.call(func() {
		var turnEnd time.Duration
		for calls := 1; total < len(data); calls++ {
			if calls%callsPerLook == 0 {
				c.keepToTurn(&turnEnd)
			}
			if !c.mayDeliver() {
				c.unoffered = true
				return
			}
			rest := data[total:]
			n := (*c.handler).OnData(c, rest)
			if n < 0 || n > len(rest) {
				c.abort(fmt.Errorf("transport: OnData consumed %d of %d bytes", n, len(rest)))
				return
			}
			if n == 0 && c.mayDeliver() {
				return
			}
			poison(rest[:n])
			total += n
		}
	})
	return total
}

// keepToTurn leaves the rest of a read for a later round once its messages have taken a turn's
// time, so that a client that pipelines costly requests holds up nobody else.
func (c *Conn) keepToTurn(end *time.Duration) {
	switch now := c.home.loop.Now(); {
	case *end == 0:
		*end = now + inputTurn
	case now >= *end:
		resume, release := c.Suspend(), c.Hold()
		_ = c.home.io.Step(func() { // a loop refuses only once its connections are closed
			resume()
			release()
		})
	}
}

// poison spoils, in race builds, input that its handler may no longer use, so that a
// test which keeps the slice fails at once rather than now and then.
func poison(data []byte) {
	if race.Enabled {
		for n := copy(data, "\xdb"); n < len(data); {
			n += copy(data[n:], data[:n])
		}
	}
}
