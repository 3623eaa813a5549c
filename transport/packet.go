package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

const (
	// The largest UDP payloads.
	maxDatagram4 = 65507
	maxDatagram6 = 65527
	// datagramOverhead is charged for each queued datagram, so that empty ones are
	// bounded too.
	datagramOverhead = 64
	datagramBlock    = 64 << 10
)

// A PacketHandler receives datagrams on a loop. A panic loses that datagram only.
// It can also implement [SendErrorHandler].
type PacketHandler interface {
	// OnPacket receives one whole datagram, valid only until it returns.
	OnPacket(c *PacketConn, data []byte, from netip.AddrPort)
}

// PacketHandlerFunc is a function as a [PacketHandler].
type PacketHandlerFunc func(c *PacketConn, data []byte, from netip.AddrPort)

// OnPacket calls f. It is goroutine-safe if f is.
func (f PacketHandlerFunc) OnPacket(c *PacketConn, data []byte, from netip.AddrPort) {
	f(c, data, from)
}

// A SendErrorHandler learns of datagrams that the kernel refused, which are
// otherwise logged at debug level. The socket stays open.
type SendErrorHandler interface {
	OnSendError(c *PacketConn, to netip.AddrPort, err error)
}

// PacketConfig configures a UDP socket. The zero value works.
type PacketConfig struct {
	// MaxOutput bounds the unsent datagrams, in bytes. The default is 4 MiB.
	MaxOutput int
	// ReusePort sets SO_REUSEPORT, so that each loop can have a socket on one port.
	ReusePort bool
	// Socket's TCP options do not apply.
	Socket SocketOptions
}

// A PacketConn is a UDP socket on a loop, which receives and sends in batches. When
// the loop shuts down, it closes after the connections and pool work have drained.
type PacketConn struct {
	loop      *loop.Loop
	handler   PacketHandler
	addr      net.Addr
	maxOutput int
	done      chan struct{}

	mu             sync.Mutex
	queued         datagrams
	unsent         int // bytes, in queued and sending
	flushRequested bool
	closeAsked     bool
	writesShut     bool

	packetIO
}

// datagrams are copies waiting to be sent.
type datagrams struct {
	list   []sys.Datagram
	blocks []*buffer.Block
	size   int
}

func (d *datagrams) add(p []byte, to netip.AddrPort) {
	if n := len(d.blocks); n == 0 || len(p) > datagramBlock-len(d.blocks[n-1].Bytes) {
		d.blocks = append(d.blocks, buffer.Get(datagramBlock))
	}
	block := d.blocks[len(d.blocks)-1]
	block.Bytes = append(block.Bytes, p...)
	d.list = append(d.list, sys.Datagram{Data: block.Bytes[len(block.Bytes)-len(p):], Peer: to})
	d.size += len(p) + datagramOverhead
}

func (d *datagrams) reset() {
	for _, block := range d.blocks {
		block.Release()
	}
	clear(d.list)
	clear(d.blocks)
	*d = datagrams{list: d.list[:0], blocks: d.blocks[:0]}
}

// ListenPacket opens a UDP socket on the next loop of loops. A client listens on
// port 0.
func ListenPacket(loops loop.Set, address string, handler PacketHandler, config PacketConfig) (*PacketConn, error) {
	e, err := parseEndpoint(address, packetNetworks)
	if err != nil {
		return nil, err
	}
	if handler == nil {
		return nil, errNilHandler
	}
	l := loops.Next()
	if err := cmp.Or(notNegative("MaxOutput", config.MaxOutput), config.Socket.check(), e.checkListen(l.Loops())); err != nil {
		return nil, err
	}
	opened, err := e.listenConfig(&config.Socket, config.ReusePort).ListenPacket(context.Background(), e.network, e.address)
	if err != nil {
		return nil, err
	}
	c := &PacketConn{loop: l, handler: handler, addr: opened.LocalAddr(), maxOutput: cmp.Or(config.MaxOutput, 4<<20), done: make(chan struct{})}
	c.flushRequested = true // so that nothing is flushed before attach
	fd, err := takeOver(opened)
	if err != nil {
		return nil, err
	}
	c.socket = backend.Socket{FD: fd}
	if c.batches, err = sys.NewDatagramSocket(fd); err == nil {
		if err = loopio.Of(l).Post((*packetOwner)(c).attach); err == nil {
			return c, nil
		}
		err = errors.Join(err, c.batches.Free())
	}
	sys.Close(fd)
	return nil, err
}

// Addr returns the socket's address, with the real port. It is goroutine-safe.
func (c *PacketConn) Addr() net.Addr { return c.addr }

// Loop returns the socket's loop. It is goroutine-safe.
func (c *PacketConn) Loop() *loop.Loop { return c.loop }

// Done is closed once the socket is. It is goroutine-safe.
func (c *PacketConn) Done() <-chan struct{} { return c.done }

// WriteTo queues a copy of p as one datagram, and never waits. It returns
// [ErrBackpressure] while PacketConfig.MaxOutput is used up. It is goroutine-safe.
func (c *PacketConn) WriteTo(p []byte, to netip.AddrPort) error {
	limit := maxDatagram6
	if to.Addr().Unmap().Is4() {
		limit = maxDatagram4
	}
	if !to.IsValid() {
		return errors.New("transport: a datagram needs a destination")
	}
	if len(p) > limit {
		return fmt.Errorf("transport: a datagram of %d bytes is over the limit of %d", len(p), limit)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writesShut || c.closeAsked && !c.loop.InLoop() {
		return net.ErrClosed
	}
	if c.unsent > 0 && c.unsent+len(p) > c.maxOutput {
		return ErrBackpressure
	}
	c.queued.add(p, to)
	c.unsent += len(p) + datagramOverhead
	c.requestFlush()
	return nil
}

// requestFlush needs c.mu.
func (c *PacketConn) requestFlush() {
	if !c.flushRequested {
		c.flushRequested = true
		loopio.Of(c.loop).RequestFlush((*packetOwner)(c))
	}
}

// Close sends what is queued, also by earlier tasks, and closes the socket. It
// never waits; Done tells when. It is goroutine-safe.
func (c *PacketConn) Close() error {
	c.mu.Lock()
	again := c.closeAsked || c.writesShut
	c.closeAsked = true
	c.mu.Unlock()
	if again {
		return net.ErrClosed
	}
	if o := (*packetOwner)(c); c.loop.InLoop() {
		o.Stop(loopio.StageFinish)
	} else {
		_ = loopio.Of(c.loop).Post(func() { o.Stop(loopio.StageFinish) }) // a loop refuses only once its sockets are closed
	}
	return nil
}
