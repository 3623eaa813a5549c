package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

// DialConfig configures an outgoing connection. The zero value works.
type DialConfig struct {
	Options
	// TLS makes it a TLS client. ServerName defaults to the address's host.
	TLS *tls.Config
	// State is the connection's state from OnOpen on.
	State any
	// Timeout bounds resolving and connecting, as an earlier deadline of the context
	// does. Several addresses share it equally. The default is 30 s.
	Timeout time.Duration
	// Resolver looks up host names. The default is net.DefaultResolver.
	Resolver *net.Resolver
}

// Dial connects to a TCP or Unix address on l, and never blocks. Each address of a
// host name is tried in turn, and ctx can cancel it until it completes.
//
// Unless Dial returns an error, done is called exactly once, on l: with the
// connection just after its OnOpen, or with an error and no other callback.
func Dial(ctx context.Context, l *loop.Loop, address string, handler Handler, config DialConfig, done func(*Conn, error)) error {
	target, err := parseEndpoint(address, streamNetworks)
	if err != nil {
		return err
	}
	d, err := newDialer(l, handler, config, done)
	if err != nil {
		return err
	}
	d.target, d.conn.socket.Unix = target, target.isUnix()
	return d.home.io.Post(func() { d.start(ctx) })
}

// DialWait is Dial for a goroutine that can wait for the result. On any loop's
// goroutine it returns [loop.ErrWouldBlock].
func DialWait(ctx context.Context, l *loop.Loop, address string, handler Handler, config DialConfig) (conn *Conn, err error) {
	if loop.OnAnyLoop() {
		return nil, loop.ErrWouldBlock
	}
	finished := make(chan struct{})
	if err := Dial(ctx, l, address, handler, config, func(c *Conn, dialErr error) {
		conn, err = c, dialErr
		close(finished)
	}); err != nil {
		return nil, err
	}
	<-finished
	return conn, err
}

// Adopt moves an open TCP or Unix connection of package net onto l, where it pauses
// and drains as an accepted one does. It closes conn, also on failure, and
// completes as Dial does. The config's Timeout and Resolver do not apply.
func Adopt(l *loop.Loop, conn net.Conn, handler Handler, config DialConfig, done func(*Conn, error)) error {
	d, err := newDialer(l, handler, config, done)
	if err = cmp.Or(err, checkStream(conn.LocalAddr())); err != nil {
		return errors.Join(err, conn.Close())
	}
	c, local, remote := d.conn, conn.LocalAddr(), conn.RemoteAddr()
	if c.socket.FD, err = takeOver(conn); err != nil {
		return err
	}
	d.home.local, d.target.network = local, local.Network()
	switch peer := remote.(type) {
	case *net.TCPAddr:
		c.setPeer(peer.AddrPort())
		d.home.peerName, d.target.address, d.target.host = peer.Zone, peer.String(), peer.IP.String()
	default:
		c.socket.Unix, d.home.peerName = true, sys.PeerPath(c.socket.FD)
	}
	if err = config.Socket.apply(c.socket.FD, !c.socket.Unix, false); err == nil {
		err = d.home.io.Post(d.adopt)
	}
	if err != nil {
		sys.Close(c.socket.FD)
	}
	return err
}
