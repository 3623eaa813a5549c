package transport

import (
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/optional"
	"github.com/fairloop/fairloop/loop"
)

// maxPreface has room for the largest PROXY header.
const maxPreface = 65 << 10

// A Preface is a header that comes ahead of TLS and of OnOpen, such as that of package
// proxyproto. It must arrive within Options.HandshakeTimeout and 65 KiB, or else the connection
// closes as after a failed handshake. Its methods are called on every loop.
type Preface interface {
	// Expects reports whether a connection from peer must begin with the header.
	Expects(peer net.Addr) bool
	// Read is given all input so far, and returns a zero Size while it needs more. It may use
	// c's addresses and set a [Key] on it, but may not write, or share c with a goroutine.
	Read(c *Conn, data []byte) (Header, error)
}

// A Header is what a [Preface] has read.
type Header struct {
	// Size is the number of bytes that it takes up.
	Size int
	// Local and Remote, if both are set, become the connection's addresses. They are both a
	// *net.TCPAddr, or both a *net.UnixAddr.
	Local, Remote net.Addr
}

// A prefaceLayer collects the header in the connection's kept input, and then steps aside.
type prefaceLayer struct {
	plain
	preface Preface
	timeout *loop.Timeout
}

// greet takes an accepted connection through its preface and handshake to OnOpen.
func (c *Conn) greet(config *Config) {
	var expected bool
	if config.Preface != nil {
		c.call(func() { expected = config.Preface.Expects(c.RemoteAddr()) })
	}
	if !expected && !c.status().failed() {
		c.secure(config)
		return
	}
	c.mu.Lock()
	c.needExtras().layer = &prefaceLayer{preface: config.Preface, timeout: c.limitHandshake("preface", nil)}
	c.mu.Unlock()
	c.touch()
}

func (c *Conn) secure(config *Config) {
	if config.TLS != nil {
		c.beginTLS(TLSServer, config.TLS, nil)
	} else {
		c.open()
	}
}

func (p *prefaceLayer) receive(c *Conn, data []byte) {
	if c.status().phase != phaseOpening {
		return
	}
	c.kept.Append(data)
	var (
		header Header
		err    error
	)
	c.call(func() { header, err = p.preface.Read(c, c.kept.Bytes()) })
	switch size := header.Size; {
	case c.status().failed():
	case err != nil:
		c.beginClose(err)
	case size < 0 || size > c.kept.Len():
		c.beginClose(fmt.Errorf("transport: the preface took %d of %d bytes", size, c.kept.Len()))
	case size > 0:
		p.stepAside(c, header)
	case c.kept.Len() > maxPreface:
		c.beginClose(fmt.Errorf("transport: the preface is longer than %d bytes: %w", maxPreface, ErrInputLimit))
	}
	c.unoffered = c.opened && c.kept.Len() > 0
	c.checkKept()
}

func (p *prefaceLayer) stepAside(c *Conn, header Header) {
	p.timeout.Stop()
	c.kept.Consume(header.Size)
	shard := c.home.shard
	// Until OnOpen, other goroutines reach the connection only under its lock.
	c.mu.Lock()
	if header.Local != nil && header.Remote != nil {
		remote := backend.AddressOf(header.Remote)
		c.home = shard.homeAt(backend.AddressOf(header.Local), remote)
		c.setPeer(remote)
	}
	x := c.extras.Load()
	if x.layer = nil; x.clocks == nil && x.values == nil && x.ctx == nil {
		c.extras.Store(nil) // so that it idles as small as any other
	}
	c.mu.Unlock()
	c.secure(&shard.server.config)
}

func (*prefaceLayer) socketEnded(c *Conn) {
	if c.kept.Len() == 0 {
		c.beginClose(io.EOF)
	} else {
		c.beginClose(fmt.Errorf("transport: the stream ended inside its preface: %w", io.ErrUnexpectedEOF))
	}
}

func (p *prefaceLayer) closed(c *Conn, cause error) {
	p.timeout.Stop()
	c.reportUnopened(cause)
}

// reportUnopened tells of a connection that has ended before OnOpen.
func (c *Conn) reportUnopened(cause error) {
	if h, ok := optional.Find[HandshakeErrorHandler](*c.handler); ok {
		c.call(func() { h.OnHandshakeError(c, cause) })
	} else if !errors.Is(cause, net.ErrClosed) && !c.wasPortCheck(cause) { // the first is our own shutdown
		c.home.io.Logger().Info("a handshake failed", "peer", c.RemoteAddr().String(), "error", cause)
	}
}

// wasPortCheck reports whether the peer left without a word, apart from a whole preface. A load
// balancer does so every few seconds, and often with a reset.
func (c *Conn) wasPortCheck(cause error) bool {
	silent := c.BytesIn() == 0
	if t, ok := c.layer().(*tlsLayer); ok && t.handshake != nil {
		silent = !t.handshake.started
	}
	return errors.Is(cause, io.EOF) || silent && errors.Is(cause, syscall.ECONNRESET)
}
