package transport

import (
	"fmt"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/race"
)

// Unconsumed returns the number of kept bytes. In OnEOF and OnClose, those are an
// incomplete message. It is not goroutine-safe: call it on the loop, and not from
// OnData.
func (c *Conn) Unconsumed() int { return c.kept.Len() }

func pausedExplicitly(flags uint32) bool { return flags&userPaused != 0 || flags >= linkPause }

func pausedByOutput(flags uint32) bool {
	return flags&(pausesItself|unwritable) == pausesItself|unwritable
}

func (c *Conn) paused() bool {
	flags := c.flags.Load()
	return pausedExplicitly(flags) || pausedByOutput(flags)
}

func (c *Conn) mayDeliver() bool { return !c.paused() && !c.is(failed) && !c.at(closing) }

// updateReceive starts or cancels reading. A pause by the connection's own output
// usually ends with the next send, so that cancels only once input is piling up.
func (c *Conn) updateReceive() {
	wanted := !pausedExplicitly(c.flags.Load()) && !c.at(inputUnoffered)
	if t := c.session(); t != nil && t.congested() {
		wanted = false
	}
	switch wanted = (wanted || c.at(closing)) && !c.at(peerFinished|backingOff|gaveUp); {
	case wanted && !c.at(receiving):
		c.steps |= receiving
		c.home.io.Backend().Start(backend.Receive, c.socket)
	case !wanted && c.at(receiving):
		c.home.io.Backend().Cancel(backend.Receive, c.socket)
	}
}

// received takes bytes from the socket.
func (c *Conn) received(data []byte) {
	if s := c.home.shard; s != nil {
		s.bytesIn.Add(uint64(len(data)))
	}
	if c.at(closing|peerFinished) || c.is(failed) {
		return
	}
	if x := c.extras.Load(); x != nil {
		if c.noteRead(&x.clocks); x.tls != nil {
			x.tls.received(data)
			return
		}
	}
	c.input(data)
}

// input offers the stream's next bytes, straight from the receive buffer unless
// there is kept input for them to follow.
func (c *Conn) input(data []byte) {
	if c.kept.Len() > 0 {
		c.kept.Append(data)
		poison(data)
		c.offerKept()
	} else if rest := data[c.offer(data):]; len(rest) > 0 {
		c.kept.Append(rest)
		poison(rest)
		c.checkKept()
	}
	if c.at(inputUnoffered) {
		c.touch()
	}
}

func (c *Conn) offerKept() {
	c.kept.Consume(c.offer(c.kept.Bytes()))
	c.checkKept()
}

// checkKept spares input that a pause holds back from the cap. Reading has stopped,
// and how much had been read by then is neither the peer's doing nor the handler's.
func (c *Conn) checkKept() {
	if size := c.kept.Len(); size > c.home.options.MaxInput && !c.at(inputUnoffered) {
		c.fail(ErrInputLimit)
	} else if c.charge(&c.inputCharge, size) {
		c.home.shard.server.evict(c)
	}
}

// offer calls OnData for as long as it consumes, and returns the total.
func (c *Conn) offer(data []byte) (total int) {
	c.steps &^= inputUnoffered
	c.call(func() {
		for total < len(data) {
			if !c.mayDeliver() {
				c.steps |= inputUnoffered
				return
			}
			rest := data[total:]
			n := c.home.handler.OnData(c, rest)
			if n < 0 || n > len(rest) {
				c.fail(fmt.Errorf("transport: OnData consumed %d of %d bytes", n, len(rest)))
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

// poison spoils, in race builds, input that its handler may no longer use, so that a
// test which keeps the slice fails at once rather than now and then.
func poison(data []byte) {
	if race.Enabled {
		for n := copy(data, "\xdb"); n < len(data); {
			n += copy(data[n:], data[:n])
		}
	}
}
