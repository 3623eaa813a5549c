package transport

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"os"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// A dialer takes a connection from an address to OnOpen. It runs on the loop, except in
// connect. Until there is a socket it has a slot of its own, so that a shutdown waits for it,
// and until OnOpen it stands in for the handler.
type dialer struct {
	BaseHandler
	home   home
	config DialConfig
	target endpoint
	done   func(*Conn, error)

	slot      uint32
	cancel    context.CancelCauseFunc
	stopWatch func() bool
}

func newDialer(l *loop.Loop, origin origin, handler Handler, config DialConfig, done func(*Conn, error)) (*dialer, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	if done == nil {
		return nil, loop.ErrNilTask
	}
	err := cmp.Or(config.complete(), notNegative("Timeout", config.Timeout))
	if err == nil && config.TLS != nil {
		config.TLSRole, err = config.TLSRole.resolve(config.TLS, origin)
	}
	if err != nil {
		return nil, err
	}
	config.Preface, config.Input = bytes.Clone(config.Preface), bytes.Clone(config.Input)
	d := &dialer{config: config, done: done}
	d.home = home{loop: l, io: loopio.Of(l), handler: handler, options: new(config.Options), origin: origin}
	if config.Budget != nil {
		d.home.roster = config.Budget.rosters[0]
	}
	return d, nil
}

func (d *dialer) start(parent context.Context) {
	err := parent.Err()
	if err == nil {
		d.slot, err = d.home.io.Attach(d)
	}
	if err != nil {
		d.fail(err)
		return
	}
	var ctx context.Context
	ctx, d.cancel = context.WithCancelCause(parent)
	// Package net shares out the time by a deadline, but it is the loop's clock that ends it.
	limit := cmp.Or(d.config.Timeout, 30*time.Second)
	timeout := d.home.loop.NewTimeout(func() { d.cancel(os.ErrDeadlineExceeded) })
	timeout.Reset(limit)
	go func() {
		stream, err := d.connect(ctx, limit)
		// The slot keeps the loop from refusing.
		_ = d.home.io.Step(func() {
			timeout.Stop()
			d.home.io.Detach(d.slot)
			if err != nil {
				d.fail(cmp.Or(parent.Err(), err))
			} else if c := d.connected(stream); c != nil {
				d.watch(parent, c)
			}
		})
	}()
}

// Complete is never called: the slot has no socket.
func (*dialer) Complete(*backend.Event) {}

func (d *dialer) Stop(stage loopio.Stage) {
	if stage == loopio.StageAbort {
		d.cancel(ErrAborted)
	}
}

func (d *dialer) connect(ctx context.Context, limit time.Duration) (backend.Stream, error) {
	defer d.cancel(nil)
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	options := d.config.Socket.forBackend(false)
	stream, err := d.home.io.Network().Dial(limited, d.target.network, d.target.address, d.config.Resolver, options)
	deadline, _ := limited.Deadline()
	switch own, has := ctx.Deadline(); {
	case err == nil:
		return stream, nil
	case ctx.Err() != nil:
		return stream, context.Cause(ctx)
	// Package net can see a deadline pass just before the context does.
	case time.Now().Before(deadline):
		return stream, err
	case has && own.Equal(deadline):
		return stream, context.DeadlineExceeded
	default:
		return stream, os.ErrDeadlineExceeded
	}
}

// connected returns the connection if that still has a handshake to make.
func (d *dialer) connected(stream backend.Stream) (opening *Conn) {
	d.home.unix = stream.Local.IsUnix()
	c, err := newConn(d.home.at(stream.Local, stream.Peer), stream)
	if err != nil {
		if d.home.origin == adopted {
			d.home.io.Release()
		}
		d.fail(err)
		return nil
	}
	c.state, c.handler = d.config.State, new(Handler(d))
	if len(d.config.Preface) > 0 {
		_, _ = c.Write(d.config.Preface) // a failure closes the connection
	}
	c.Unread(d.config.Input)
	if d.config.TLS == nil {
		c.open()
		return nil
	}
	c.beginTLS(d.config.TLSRole, d.config.TLS, nil)
	return c
}

// watch has ctx cancel the handshake, but not the connection that comes of it.
func (d *dialer) watch(ctx context.Context, c *Conn) {
	d.stopWatch = context.AfterFunc(ctx, func() {
		c.step(func() {
			if !c.opened {
				c.abort(ctx.Err())
			}
		})
	})
}

func (d *dialer) OnOpen(c *Conn) {
	c.handler = &c.home.handler
	c.call(func() { c.home.handler.OnOpen(c) })
	if err := d.complete(c, nil); err != nil {
		c.abort(err)
	}
}

func (d *dialer) OnHandshakeError(_ *Conn, cause error) { d.fail(cause) }

func (d *dialer) fail(cause error) {
	failure, fromNet := cause.(*net.OpError) //nolint:errorlint // only the outermost names the dial
	if !fromNet || failure.Op != "dial" {
		failure = &net.OpError{Op: "dial", Net: d.target.network, Addr: d.target, Err: cause}
	}
	_ = d.complete(nil, failure) // there is no connection to close
}

func (d *dialer) complete(c *Conn, err error) (panicked error) {
	if d.stopWatch != nil {
		d.stopWatch()
	}
	return d.home.io.Guard(d.done, func() { d.done(c, err) })
}
