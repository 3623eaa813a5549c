package websocket

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A Conn is a WebSocket connection on a loop. It stays valid after it closes: sends
// then fail with net.ErrClosed.
type Conn struct {
	// These are set before the handler sees the connection.
	raw         *transport.Conn
	home        *home
	agreed      agreement
	subprotocol uint8 // one more than its index in the options
	isRelayed   bool

	// A send on the loop takes only the transport's lock. One from elsewhere takes mu
	// too, so that it cannot come after a Close frame.
	closeAsked bool // Close has been called; guarded by mu
	closeSent  bool // written on the loop, under mu
	mu         sync.Mutex
	holds      atomic.Int32

	// The rest is the loop's.
	pulse      pulse
	flood      floodMeter
	inputEnded bool // by the peer's Close frame, or by a failure
	decoder    decoder
	extras     *extras       // other goroutines use it only for a relay or a history, which set it before OnOpen
	prev, next *Conn         // in the home's queue
	due        time.Duration // of its next heartbeat
}

// extras is what most open connections never need, kept apart so that they stay small.
type extras struct {
	ending   *CloseError   // once it is decided, though the frame may wait for replies
	deadline *loop.Timeout // of CloseAfter
	relayed  net.Conn      // the real connection, where the loop has only a relay to it
	received history
	sent     history // guarded by Conn.mu
}

// newConn takes the index of the subprotocol, or -1.
func newConn(agreed agreement, subprotocol int) *Conn {
	c := &Conn{agreed: agreed, subprotocol: uint8(subprotocol + 1)}
	if agreed.sendsStream || agreed.receiveStream {
		c.needExtras()
	}
	return c
}

func (c *Conn) needExtras() *extras {
	if c.extras == nil {
		c.extras = new(extras)
	}
	return c.extras
}

// control runs fn on the loop: at once, or else after the tasks already queued.
func (c *Conn) control(fn func()) {
	if c.home.loop.InLoop() {
		fn()
	} else {
		_ = loopio.Of(c.home.loop).Post(fn) // a loop refuses only once its connections are closed
	}
}

// ID returns a number that no other connection of this process has. It is goroutine-safe.
func (c *Conn) ID() uint64 { return c.raw.ID() }

// Transport returns the connection underneath, for its TLS state, links and socket
// options. Writing to it, or replacing its handler, breaks the stream. It is
// goroutine-safe.
func (c *Conn) Transport() *transport.Conn { return c.raw }

// Loop returns the connection's loop. It is goroutine-safe.
func (c *Conn) Loop() *loop.Loop { return c.home.loop }

// Subprotocol returns the one that was agreed, or "". It is goroutine-safe.
func (c *Conn) Subprotocol() string {
	if c.subprotocol == 0 {
		return ""
	}
	return c.home.options.Subprotocols[c.subprotocol-1]
}

// State returns the user's state. It is goroutine-safe, except against SetState.
func (c *Conn) State() any { return c.raw.State() }

// SetState attaches the user's state. It is not goroutine-safe: call it on the loop.
func (c *Conn) SetState(state any) { c.raw.SetState(state) }

// Context returns a context that ends when the connection does. It is goroutine-safe.
func (c *Conn) Context() context.Context { return c.raw.Context() }

// LocalAddr returns this side's address, which must not be changed. It is
// goroutine-safe.
func (c *Conn) LocalAddr() net.Addr {
	if c.isRelayed {
		return c.extras.relayed.LocalAddr()
	}
	return c.raw.LocalAddr()
}

// RemoteAddr returns the peer's address. It is goroutine-safe.
func (c *Conn) RemoteAddr() net.Addr {
	if c.isRelayed {
		return c.extras.relayed.RemoteAddr()
	}
	return c.raw.RemoteAddr()
}

// Pause stops OnMessage at once, and then reading, so pings are not answered either.
// It is goroutine-safe.
func (c *Conn) Pause() { c.raw.Pause() }

// Resume ends a Pause. It is goroutine-safe.
func (c *Conn) Resume() { c.raw.Resume() }

// Hold keeps the peer's close and a graceful shutdown from closing the connection
// until release is called, for a reply that is made elsewhere. It makes c a
// loop.Origin. Hold and release are goroutine-safe. A release takes effect after the caller's
// earlier sends and tasks, and a second one does nothing.
func (c *Conn) Hold() (release func()) {
	c.holds.Add(1)
	releaseRaw := c.raw.Hold()
	return sync.OnceFunc(func() {
		c.control(func() {
			if c.holds.Add(-1) == 0 {
				c.repliesMayBeDone()
			}
			releaseRaw()
		})
	})
}
