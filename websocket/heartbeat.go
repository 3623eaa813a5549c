package websocket

import (
	"math"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
)

const (
	heartbeatPayload = "\x00beat"
	// A ping waits behind earlier output, and a peer gets the time to read that at slowestReader
	// bytes a second. TCP does not tell how much of what a peer has acknowledged is still unread,
	// in its kernel or in a proxy, so up to kernelBuffers of what has left us may be.
	slowestReader = 4 << 10
	kernelBuffers = 16 << 20
	// lastChance lets the loop read an answer that came while it was held up.
	lastChance = time.Second
	// beatsInATurn bounds how long the heartbeats of many connections hold the loop.
	beatsInATurn = 256
)

// A pulse is what the heartbeat knows of a peer.
type pulse struct {
	pingAt     int64 // how many bytes were written before the latest ping
	ahead      int32 // how many of those the peer may still have to read
	unanswered uint8 // how many pings have had no pong
	silent     bool  // nothing has arrived since the latest ping
}

// admit puts a new connection in the queue. All have the same period, so the queue
// stays in order, and one timeout serves them all.
func (h *home) admit(c *Conn) {
	if h.push(c); h.options.Heartbeat < 0 {
		return
	}
	if c.due = h.nextBeat(); h.heartbeat == nil {
		h.heartbeat = h.loop.NewTimeout(h.beat)
	}
	if h.first == c {
		h.heartbeat.Reset(h.options.Heartbeat)
	}
}

func (h *home) dismiss(c *Conn) {
	if h.remove(c); h.first == nil && h.heartbeat != nil {
		h.heartbeat.Stop()
	}
}

func (h *home) nextBeat() time.Duration {
	now := h.loop.Now()
	return now + min(h.options.Heartbeat, math.MaxInt64-now)
}

func (h *home) beat() {
	now, next := h.loop.Now(), h.nextBeat()
	for range beatsInATurn {
		c := h.first
		if c == nil {
			return
		}
		if c.due > now {
			h.heartbeat.Reset(c.due - now)
			return
		}
		h.remove(c)
		h.push(c)
		c.due = next
		c.beat()
	}
	_ = loopio.Of(h.loop).Post(h.beat) // a loop refuses only once its connections are closed
}

// beat pings a peer that has been heard from. A silent one first uses up its time for reading.
func (c *Conn) beat() {
	period, p := c.home.options.Heartbeat, &c.pulse
	switch readable := period.Seconds() * slowestReader; {
	case c.closeSent || c.inputEnded:
	case c.mayBeAlive():
		c.sendHeartbeat()
	case float64(p.ahead) >= readable:
		p.ahead -= int32(math.Ceil(readable))
	default:
		ping, timeToRead := p.pingAt, time.Duration(p.ahead)*time.Second/slowestReader
		c.after(timeToRead+min(lastChance, period), func() { c.dropIfSilentSince(ping) })
	}
}

func (c *Conn) sendHeartbeat() {
	p := &c.pulse
	if p.unanswered == 0 { // it has read everything up to the previous ping
		p.ahead = 0
	}
	unsent := c.raw.Unsent()
	written := max(int64(c.raw.BytesOut())+unsent-p.pingAt, 0)
	p.pingAt += written
	p.ahead = int32(min(int64(p.ahead)+written, unsent+kernelBuffers, math.MaxInt32))
	p.unanswered, p.silent = min(p.unanswered, math.MaxUint8-1)+1, true
	_ = c.writeFrame(byte(opPing), []byte(heartbeatPayload)) // it fails only on a connection that is closing
}

// mayBeAlive gives a paused connection the benefit of the doubt, since its answer
// would not be read. If unsent output is what pauses it, the transport's WriteTimeout applies.
func (c *Conn) mayBeAlive() bool { return !c.pulse.silent || c.raw.Paused() }

func (c *Conn) dropIfSilentSince(ping int64) {
	if c.pulse.pingAt != ping || c.mayBeAlive() || c.closeSent || c.raw.Closed() {
		return
	}
	c.home.counters.unanswered.Add(1)
	cause := &CloseError{InternalError, "no answer to a ping", ErrNoHeartbeat}
	c.fail(cause)
	c.after(lastChance, func() { c.raw.AbortWithError(cause) }) // a close would wait for minutes
}

// after runs fn on the loop, unless that is stopping and so closes c anyway.
func (c *Conn) after(delay time.Duration, fn func()) { _, _ = c.home.loop.Schedule(delay, fn) }
