package transport

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// Bits of Conn.flags, which any goroutine may change. Whoever does then calls
// touch, and the loop acts on it in advance.
const (
	flushRequested uint32 = 1 << iota
	userPaused
	pausedSince  // the loop last looked, even if that pause is over
	pausesItself // on its own output
	crossedHigh  // since the handler was last told
	unwritable   // changed under mu, as are those below
	closeAsked   // from off the loop, whose earlier tasks may still write
	writesShut
	failed // the close is abrupt
	closed
	// The bits from here up count the linked sinks that are not writable.
	linkPause
)

// Bits of Conn.steps, which only the loop touches.
type steps uint16

const (
	connecting steps = 1 << iota
	opened
	receiving      // a Receive is under way
	awaitingRoom   // a Writable is under way
	backingOff     // after the kernel ran short of memory
	inputUnoffered // kept input is due to the handler once a pause ends
	peerFinished
	toldEOF
	toldUnwritable
	toldDrain
	closeWhenDone // once output and holds are gone
	finWanted
	finSent
	closing // input is discarded
	gaveUp  // on the peer's EOF
)

// A home is what many connections have in common.
type home struct {
	loop    *loop.Loop
	io      *loopio.IO
	handler Handler
	options *Options
	shard   *shard // nil without a server
	inbound bool   // accepted or adopted: it holds the loop, and drains first

	local    net.Addr
	peerName string // the peer's Unix path or IPv6 zone
}

// A Conn is a stream connection on a loop. It stays valid after it closes: writes
// then fail with net.ErrClosed.
type Conn struct {
	home   *home
	state  any
	kept   buffer.Input
	extras atomic.Pointer[extras]
	socket backend.Socket
	flags  atomic.Uint32

	mu    sync.Mutex
	out   *buffer.Output
	cause error

	holds        atomic.Int32
	inputCharge  atomic.Int32 // against the server's budget, in chargeUnits
	outputCharge atomic.Int32
	index        int32 // in the shard
	peerIP       [16]byte
	peerPort     uint16
	steps        steps
	loopSending  bool // the front of out is in a send, or waits for room; guarded by mu
}

// extras is what most connections never need, kept apart so that they stay small.
type extras struct {
	tls    *tlsSession // set before any other goroutine sees the connection
	dial   *dialer     // the loop's
	clocks clocks      // the loop's

	// Guarded by Conn.mu.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	room    chan struct{} // closed when waiting writers should look again
	sources []*Conn       // linked to this sink
}

func (c *Conn) needExtras() *extras {
	if c.extras.Load() == nil {
		c.extras.CompareAndSwap(nil, new(extras))
	}
	return c.extras.Load()
}

func (c *Conn) is(flags uint32) bool { return c.flags.Load()&flags != 0 }

func (c *Conn) at(s steps) bool { return c.steps&s != 0 }

// touch has the loop advance the connection at its next flush.
func (c *Conn) touch() {
	if c.flags.Load()&flushRequested == 0 { // inlined, for all but a phase's first write
		c.requestFlush()
	}
}

func (c *Conn) requestFlush() {
	for flags := c.flags.Load(); flags&(flushRequested|closed) == 0; flags = c.flags.Load() {
		if c.flags.CompareAndSwap(flags, flags|flushRequested) {
			c.home.io.RequestFlush((*connOwner)(c))
			return
		}
	}
}

// control runs fn on the loop: at once, or else after the tasks already queued.
func (c *Conn) control(fn func()) {
	if c.home.loop.InLoop() {
		fn()
	} else {
		_ = c.home.io.Post(fn) // a loop refuses only once its connections are closed
	}
}

// Loop returns the connection's loop. It is goroutine-safe.
func (c *Conn) Loop() *loop.Loop { return c.home.loop }

// State returns the user's state. It is goroutine-safe, except against SetState.
func (c *Conn) State() any { return c.state }

// SetState attaches the user's state. It is not goroutine-safe: call it on the loop.
func (c *Conn) SetState(state any) { c.state = state }

// Closed reports whether the connection has ended. It is goroutine-safe.
func (c *Conn) Closed() bool { return c.is(closed) }

// Context returns a context that ends, with the same cause, when the connection
// does. It is goroutine-safe.
func (c *Conn) Context() context.Context {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if x.ctx == nil {
		if x.ctx, x.cancel = context.WithCancelCause(context.Background()); c.is(closed) {
			x.cancel(c.cause)
		}
	}
	return x.ctx
}

// LocalAddr returns a *net.TCPAddr or *net.UnixAddr, which must not be changed. It
// is goroutine-safe.
func (c *Conn) LocalAddr() net.Addr { return c.home.local }

// RemoteAddr returns a *net.TCPAddr or *net.UnixAddr. It is goroutine-safe.
func (c *Conn) RemoteAddr() net.Addr {
	if !c.socket.Unix {
		ip := netip.AddrFrom16(c.peerIP).Unmap().WithZone(c.home.peerName)
		return net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, c.peerPort))
	}
	if c.home.peerName == "" {
		return &net.UnixAddr{Net: "unix", Name: "@"}
	}
	return &net.UnixAddr{Net: "unix", Name: c.home.peerName}
}

func (c *Conn) setPeer(peer netip.AddrPort) { c.peerIP, c.peerPort = peer.Addr().As16(), peer.Port() }

// Control calls fn with the socket's descriptor, to get or set options. It is not
// goroutine-safe: call it on the loop.
func (c *Conn) Control(fn func(fd uintptr) error) error {
	if c.is(closed) {
		return net.ErrClosed
	}
	return fn(uintptr(c.socket.FD))
}

// Pause stops OnData and OnEOF at once, and then reading. It is goroutine-safe.
func (c *Conn) Pause() {
	c.flags.Or(userPaused | pausedSince)
	c.touch()
}

// Resume ends a Pause. Kept input is delivered without waiting for more. It is
// goroutine-safe.
func (c *Conn) Resume() {
	c.flags.And(^userPaused)
	c.touch()
}

// Hold keeps the peer's EOF and a graceful shutdown from closing the connection
// until release is called, for a reply that is made elsewhere. Both are
// goroutine-safe. A release takes effect after the caller's earlier writes and
// tasks, and a second one does nothing.
func (c *Conn) Hold() (release func()) {
	c.holds.Add(1)
	var released atomic.Bool
	return func() {
		if !released.Swap(true) {
			c.control(c.release)
		}
	}
}

func (c *Conn) release() {
	if c.holds.Add(-1) == 0 && c.at(closeWhenDone) {
		c.touch()
	}
}

// call runs a method of the handler. A panic closes the connection.
func (c *Conn) call(method func()) {
	if err := c.home.io.Guard(c.home.handler, method); err != nil {
		c.fail(err)
	}
}
