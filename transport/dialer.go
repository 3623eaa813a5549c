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

// A dialer takes a connection from an address to OnOpen. It runs on the loop. While it
// connects it has a slot of its own, so that a shutdown waits for it, and until OnOpen it stands
// in for the handler.
type dialer struct {
	BaseHandler
	home   home
	config DialConfig
	target endpoint
	done   func(*Conn, error)

	socket       backend.Socket
	timeout      *loop.Timeout
	cancel       func() // the attempt that is under way, or nil
	interruption error
	stopWatch    func() bool
	conn         *Conn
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

func (d *dialer) start(ctx context.Context) {
	err := ctx.Err()
	if err == nil {
		d.socket.Slot, err = d.home.io.Attach(d)
	}
	if err != nil {
		d.fail(err)
		return
	}
	limit := cmp.Or(d.config.Timeout, 30*time.Second)
	d.timeout = d.home.loop.NewTimeout(func() { d.interrupt(os.ErrDeadlineExceeded) })
	d.timeout.Reset(limit)
	if ctx.Done() != nil {
		d.stopWatch = context.AfterFunc(ctx, func() {
			_ = d.home.io.Step(func() { d.interrupt(ctx.Err()) }) // or else the dial is over
		})
	}
	connector, canConnect := d.home.io.Network().(backend.Connector)
	if to, literal := d.target.literal(); literal && canConnect {
		d.connectOnLoop(connector, to)
	} else {
		d.connectOffLoop(ctx, limit)
	}
}

func (d *dialer) Stop(stage loopio.Stage) {
	if stage == loopio.StageAbort {
		d.interrupt(ErrAborted)
	}
}

// interrupt ends the dial or its handshake, but not the connection that has come of it.
func (d *dialer) interrupt(cause error) {
	switch {
	case d.conn != nil && !d.conn.opened:
		d.conn.abort(cause)
	case d.cancel != nil && d.interruption == nil:
		d.interruption = cause
		d.cancel()
	}
}

// attemptEnded frees the slot. A socket that has connected takes it straight back, which is how
// the backend goes on knowing it.
func (d *dialer) attemptEnded(stream backend.Stream, err error) {
	d.cancel = nil
	d.timeout.Stop()
	d.home.io.Detach(d.socket.Slot)
	if err != nil {
		d.fail(err)
	} else {
		d.connected(stream)
	}
}

func (d *dialer) connected(stream backend.Stream) {
	d.home.unix = stream.Local.IsUnix()
	c, err := newConn(d.home.at(stream.Local, stream.Peer), stream)
	if err != nil {
		if d.home.origin == adopted {
			d.home.io.Release()
		}
		d.fail(err)
		return
	}
	d.conn, c.state, c.handler = c, d.config.State, new(Handler(d))
	if len(d.config.Preface) > 0 {
		_, _ = c.Write(d.config.Preface) // a failure closes the connection
	}
	if c.Unread(d.config.Input); d.config.TLS == nil {
		c.open()
	} else {
		c.beginTLS(d.config.TLSRole, d.config.TLS, nil)
	}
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
