package websocket

import (
	"math"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
)

const (
	heartbeatPayload = "\x00beat"
	// A ping waits behind earlier output. A peer gets the time to read that at
	// slowestReader bytes a second, including what the kernels of both sides may hold.
	slowestReader = 4 << 10
	kernelBuffers = 16 << 20
	// lastChance lets the loop read an answer that came while it was held up.
	lastChance = time.Second
	// beatsInATurn bounds how long the heartbeats of many connections hold the loop.
	beatsInATurn = 256
)

// A pulse is what the heartbeat knows of a peer.
type pulse struct {
	pingAt     int64 // the latest ping's place in the output
	ahead      int32 // bytes that it may have to read before that
	unanswered uint8 // pings
	silent     bool  // since the latest ping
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

func (c *Conn) beat() {
	period, p := c.home.options.Heartbeat, &c.pulse
	switch readable := period.Seconds() * slowestReader; {
	case c.closeSent || c.peerClosed:
	case c.mayBeAlive():
		if p.unanswered == 0 {
			p.ahead = 0
		}
		unsent := c.raw.Unsent()
		written := max(int64(c.raw.BytesOut())+unsent-p.pingAt, 0)
		p.pingAt += written
		p.ahead = int32(min(int64(p.ahead)+written, unsent+kernelBuffers, math.MaxInt32))
		p.unanswered, p.silent = min(p.unanswered, math.MaxUint8-1)+1, true
		_ = c.writeFrame(byte(opPing), []byte(heartbeatPayload)) // it fails only on a connection that is closing
	case float64(p.ahead) >= readable:
		p.ahead -= int32(math.Ceil(readable))
	default:
		// What is left of ahead takes less than a period to read.
		ping := p.pingAt
		c.after(min(lastChance, period)+time.Duration(p.ahead)*time.Second/slowestReader, func() { c.dropIfSilentSince(ping) })
	}
}

// mayBeAlive gives a paused connection the benefit of the doubt, since its answer
// would not be read. If its own output pauses it, the transport's timeout applies.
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

// A floodMeter counts frames that carry no message, second by second.
type floodMeter struct {
	count  uint32
	second uint16
}

func (m *floodMeter) exceeds(limit int, now time.Duration) bool {
	if second := uint16(now / time.Second); second != m.second {
		*m = floodMeter{second: second}
	}
	m.count++
	return int64(m.count) > int64(limit)
}
