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
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/loop"
)

// A Conn is a stream connection on a loop. It stays valid after it closes: writes
// then fail with net.ErrClosed.
type Conn struct {
	// Fixed from OnOpen on.
	home *home
	id   uint64

	// For any goroutine.
	extras            atomic.Pointer[extras]
	bytesIn, bytesOut atomic.Uint64
	packedStatus      atomic.Uint32 // see state.go
	signals           atomic.Uint32 // see advance.go
	pauses            atomic.Int32  // see backpressure.go
	holds             atomic.Int32

	// Guarded by mu.
	mu           sync.Mutex
	out          *buffer.Output
	cause        *error // a pointer is half the size, and an idle connection has none
	keptUnits    int32  // the memory of kept, for the budget
	chargedUnits int32
	opened       bool // OnOpen has been called; the loop may read it without mu
	keepsReading bool // while it is not writable
	loopSending  bool // the front of the output is in a send, or waits for room
	refused      bool // the socket has been full since the output was last empty
	evictable    bool // which of the budget's accounts has the charge

	// The loop's.
	sender      sender
	exchange    exchange
	drain       drainStep
	receiving   bool // a Receive is under way
	unoffered   bool // kept input is due to the handler once a pause ends
	peerPort    uint16
	fd          int32
	slot        uint32
	rosterIndex int32
	peerIP      [16]byte
	handler     *Handler // its home's, until it is replaced
	state       any
	kept        buffer.Input
}

// A home is what many connections have in common.
type home struct {
	loop    *loop.Loop
	io      *loopio.IO
	handler Handler
	options *Options
	origin  origin
	roster  *roster // nil without a budget
	shard   *shard  // nil without a server

	local    net.Addr
	unix     bool
	peerName string // the peer's Unix path or IPv6 zone
	host     string // the name to expect in a TLS server's certificate
}

// An origin is how a connection came to be.
type origin uint8

const (
	dialled origin = iota
	// These two hold their loop, drain first, and pause on their own output.
	adopted
	accepted
)

// extras is what most connections never need, kept apart so that they stay small.
type extras struct {
	// The loop's.
	clocks         *clocks
	values         *keyed
	splicer        *splicer
	toldUnwritable bool

	// Guarded by Conn.mu. The loop sets the first two, and may read them without it.
	layer         layer
	handlerUnits  int32 // see Charge
	refusedShares int   // its part of Budget.refusedShares
	awaitsEmpty   bool  // it is not writable until all output has gone; see SendNow
	lent          bool  // another goroutine is using the socket
	ctx           context.Context
	cancel        context.CancelCauseFunc
	room          chan struct{} // closed when waiting writers should look again
	sources       []*Conn       // linked to this sink
	groups        []*Group
}

var lastID atomic.Uint64

// newConn puts a connected socket on its loop, or closes it.
func newConn(h *home, stream backend.Stream) (c *Conn, err error) {
	c = &Conn{home: h, id: lastID.Add(1), fd: stream.FD, handler: &h.handler}
	c.keepsReading = h.origin == dialled || h.options.KeepReading
	c.setPeer(stream.Peer)
	if c.slot, err = h.io.Attach((*connOwner)(c)); err != nil {
		h.io.Network().Close(stream.FD)
		return nil, err
	}
	h.roster.add(c)
	return c, nil
}

// at returns a copy of h for the connections between two addresses.
func (h home) at(local, peer backend.Address) *home {
	h.local, h.peerName = local.Addr(), peerName(peer)
	return &h
}

func peerName(peer backend.Address) string { return peer.Name + peer.IP.Addr().Zone() }

func (c *Conn) setPeer(peer backend.Address) {
	c.peerIP, c.peerPort = peer.IP.Addr().As16(), peer.IP.Port()
}

func (c *Conn) socket() backend.Socket {
	return backend.Socket{FD: c.fd, Slot: c.slot, Unix: c.home.unix}
}

func (c *Conn) needExtras() *extras {
	if c.extras.Load() == nil {
		c.extras.CompareAndSwap(nil, new(extras))
	}
	return c.extras.Load()
}

// afterTasks runs fn on the loop: at once, or else after the tasks already queued.
func (c *Conn) afterTasks(fn func()) {
	if c.home.loop.InLoop() {
		fn()
	} else {
		_ = c.home.io.Post(fn) // a loop refuses only once its connections are closed
	}
}

// step is afterTasks for what need not wait for them.
func (c *Conn) step(fn func()) {
	if c.home.loop.InLoop() {
		fn()
	} else {
		_ = c.home.io.Step(fn) // a loop refuses only once its connections are closed
	}
}

// call runs the user's code. A panic closes the connection.
func (c *Conn) call(method func()) {
	if err := c.home.io.Guard(*c.handler, method); err != nil {
		c.abort(err)
	}
}

// mustBeOnLoop shows a data race in every run of a race build, not only when it strikes.
func (c *Conn) mustBeOnLoop(method string) {
	if race.Enabled && !c.home.loop.InLoop() {
		panic("transport: " + method + " was called off the connection's loop")
	}
}

// Loop returns the connection's loop. It is goroutine-safe.
func (c *Conn) Loop() *loop.Loop { return c.home.loop }

// ID returns a number that no other connection of this process has. It is goroutine-safe.
func (c *Conn) ID() uint64 { return c.id }

// BytesIn returns the number of bytes received, as on the wire. It is goroutine-safe.
func (c *Conn) BytesIn() uint64 { return c.bytesIn.Load() }

// BytesOut returns the number of bytes that the kernel has taken, as on the wire. It is
// goroutine-safe.
func (c *Conn) BytesOut() uint64 { return c.bytesOut.Load() }

// State returns the user's state. It is goroutine-safe, except against SetState.
func (c *Conn) State() any { return c.state }

// SetState attaches the user's state. It is not goroutine-safe: call it on the loop.
func (c *Conn) SetState(state any) {
	c.mustBeOnLoop("SetState")
	c.state = state
}

// Context returns a context that ends, with the same cause, when the connection
// does. It is goroutine-safe.
func (c *Conn) Context() context.Context {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if x.ctx == nil {
		if x.ctx, x.cancel = context.WithCancelCause(context.Background()); c.Closed() {
			x.cancel(*c.cause)
		}
	}
	return x.ctx
}

// LocalAddr returns a *net.TCPAddr or *net.UnixAddr, which must not be changed. It
// is goroutine-safe.
func (c *Conn) LocalAddr() net.Addr { return c.home.local }

// RemoteAddr returns a *net.TCPAddr or *net.UnixAddr. It is goroutine-safe.
func (c *Conn) RemoteAddr() net.Addr {
	if _, isUnix := c.home.local.(*net.UnixAddr); isUnix {
		return backend.Address{Name: c.home.peerName}.Addr()
	}
	ip := netip.AddrFrom16(c.peerIP).Unmap().WithZone(c.home.peerName)
	return backend.Address{IP: netip.AddrPortFrom(ip, c.peerPort)}.Addr()
}

// Control calls fn with the socket's descriptor, to get or set options. It is not
// goroutine-safe: call it on the loop.
func (c *Conn) Control(fn func(fd uintptr) error) error {
	if c.mustBeOnLoop("Control"); c.Closed() {
		return net.ErrClosed
	}
	return c.home.io.Network().Control(c.fd, fn)
}
