package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
)

// DialConfig configures an outgoing or adopted connection. The zero value works.
type DialConfig struct {
	Options
	// TLS has OnOpen follow a handshake. ServerName defaults to the address's host.
	TLS *tls.Config
	// TLSRole is the side to take in it. A dial is a client by default; see [TLSAuto].
	TLSRole TLSRole
	// Preface is sent first, ahead of TLS, as a PROXY header must be.
	Preface []byte
	// Input is taken for the first bytes received. It is for Adopt, after reading ahead.
	Input []byte
	// State is the connection's state from OnOpen on.
	State any
	// Budget bounds the memory of all the connections that have it. The default is none.
	Budget *Budget
	// Timeout bounds resolving and connecting, as an earlier deadline of the context
	// does. The default is 30 s.
	Timeout time.Duration
	// Resolver looks up host names. The default is net.DefaultResolver.
	Resolver *net.Resolver
}

// Dial connects to a TCP or Unix address on l, and never blocks. It resolves names and falls
// back between addresses as net.Dialer does, and ctx can cancel it until it completes.
//
// Unless Dial returns an error, done is called exactly once, on l: with the connection just
// after its OnOpen, or with a *net.OpError and no other callback.
func Dial(ctx context.Context, l *loop.Loop, address string, handler Handler, config DialConfig, done func(*Conn, error)) error {
	target, err := parseEndpoint(address, streamNetworks)
	if err != nil {
		return err
	}
	d, err := newDialer(l, dialled, handler, config, done)
	if err != nil {
		return err
	}
	if err := d.home.io.Admit(); err != nil {
		return err
	}
	d.target, d.home.host = target, target.host
	return d.home.io.Step(func() { d.start(ctx) })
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
	d, err := newDialer(l, adopted, handler, config, done)
	if err = cmp.Or(err, checkStream(conn.LocalAddr())); err != nil {
		return errors.Join(err, conn.Close())
	}
	network := d.home.io.Network()
	stream, err := network.Adopt(conn, config.Socket.forBackend(false))
	if err != nil {
		return err
	}
	d.setPeer(stream.Peer)
	if err = d.home.io.Hold(); err == nil {
		if err = d.home.io.Step(func() { d.connected(stream) }); err == nil {
			return nil
		}
		d.home.io.Release()
	}
	network.Close(stream.FD)
	return err
}

func (d *dialer) setPeer(peer backend.Address) {
	addr := peer.Addr()
	d.target = endpoint{network: addr.Network(), address: addr.String()}
	if !peer.IsUnix() {
		d.home.host = peer.IP.Addr().WithZone("").String()
	}
}
