package transport

import (
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/optional"
)

// requestGrace is how long a shutdown waits for the request of a client that has only just
// connected, or that has begun to send one.
const requestGrace = time.Second

// A drainStep says how far a graceful shutdown has come for one connection.
type drainStep uint8

const (
	drainNone drainStep = iota
	drainDue            // once it has been answered, or its grace is over
	drainTold
	drainLastCall // told, and reading the requests that a pause had left in the socket
)

// An exchange says whether a connection has served its first request.
type exchange uint8

const (
	exchangeNone exchange = iota
	exchangeAsked
	exchangeAnswered
)

func (c *Conn) noteAnswer() {
	if c.exchange == exchangeAsked {
		c.exchange = exchangeAnswered
	}
}

func (o *connOwner) Stop(stage loopio.Stage) {
	switch c := (*Conn)(o); {
	case stage == loopio.StageAbort:
		c.abort(ErrAborted)
	case stage == loopio.StageFinish || c.home.origin != dialled:
		c.beginDrain()
	}
}

func (c *Conn) beginDrain() {
	if c.drain != drainNone || c.status().phase >= phaseClosing {
		return
	}
	c.drain = drainDue
	c.touch()
	switch shard := c.home.shard; {
	case c.home.origin != dialled && !c.Paused() && (c.kept.Len() > 0 || c.hasInput()):
		c.exchange = exchangeNone
		c.needClocks().graceEnd = c.home.loop.Now() + requestGrace
	// The last arrival stands in for this one's, which would make every connection larger.
	case shard != nil && c.exchange != exchangeAnswered:
		c.needClocks().graceEnd = shard.lastArrival + requestGrace
	}
}

// awaitsRequest reports whether closing now could lose a request.
func (c *Conn) awaitsRequest() bool {
	k, s := c.clocks(), c.status()
	if k == nil || k.graceEnd == 0 || c.home.loop.Now() >= k.graceEnd || s.phase > phaseOpen || s.read == readDone {
		return false
	}
	return c.exchange != exchangeAnswered && c.holds.Load() == 0
}

// hasRequestWaiting reports whether a connection that is about to close for a shutdown should
// first read what its peer has sent. That goes on for a second at most.
func (c *Conn) hasRequestWaiting() bool {
	if c.drain < drainTold || c.home.origin == dialled || c.Paused() || !c.hasInput() {
		return false
	}
	k, now := c.needClocks(), c.home.loop.Now()
	if c.drain == drainTold {
		c.drain, k.graceEnd = drainLastCall, now+requestGrace
	}
	return now < k.graceEnd
}

func (c *Conn) tellDrain() {
	if c.awaitsRequest() || c.status().phase >= phaseClosing {
		return
	}
	c.drain = drainTold
	if c.takeBroadcasts(); c.status().failed() {
		c.finish(nil)
	} else if h, takesOver := optional.Find[DrainHandler](*c.handler); takesOver {
		c.call(func() { h.OnDrain(c) })
	} else {
		c.finish(ErrShutdown)
	}
}

// endGrace turns away a client that is still in its preface or handshake.
func (c *Conn) endGrace(k *clocks) {
	if k.graceEnd = 0; !c.opened {
		c.abort(ErrShutdown)
	}
}
