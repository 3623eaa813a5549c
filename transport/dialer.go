package transport

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

// A dialer takes a connection from an address to OnOpen. It runs on the loop.
type dialer struct {
	conn   *Conn
	home   home
	config DialConfig
	target endpoint
	done   func(*Conn, error)

	stopWatch, stopLookup func()
	addresses             []netip.AddrPort // still to try; one zero address for a Unix path
	peer                  netip.AddrPort
	firstErr              error
	deadline              time.Duration
	contextDeadline       time.Duration
	attemptDeadline       time.Duration
	expired               bool         // the attempt is being cancelled for lack of time
	stage                 loopio.Stage // of a shutdown that began meanwhile
}

func newDialer(l *loop.Loop, handler Handler, config DialConfig, done func(*Conn, error)) (*dialer, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	if done == nil {
		return nil, loop.ErrNilTask
	}
	if err := cmp.Or(config.complete(), notNegative("Timeout", config.Timeout)); err != nil {
		return nil, err
	}
	d := &dialer{config: config, done: done, contextDeadline: never}
	d.home = home{loop: l, io: loopio.Of(l), handler: handler, options: &d.config.Options}
	d.conn = &Conn{home: &d.home, state: config.State, socket: backend.Socket{FD: -1}, steps: connecting}
	d.conn.needExtras().dial = d
	return d, nil
}

func (d *dialer) adopt() {
	err := d.home.io.Hold()
	if err != nil {
		sys.Close(d.conn.socket.FD)
		d.finish(err)
		return
	}
	d.home.inbound = true
	_ = d.conn.attach() // the loop was not stopping a line ago, and this is its goroutine
	d.connected()
}

func (d *dialer) start(ctx context.Context) {
	c := d.conn
	if err := ctx.Err(); err != nil {
		d.finish(err)
		return
	}
	if err := c.attach(); err != nil {
		d.finish(err)
		return
	}
	timeout := cmp.Or(d.config.Timeout, 30*time.Second)
	d.deadline = later(d.home.loop.Now(), timeout)
	d.attemptDeadline = d.deadline
	if ctx.Done() != nil {
		d.watch(ctx)
	}
	if ip, err := netip.ParseAddr(d.target.host); d.target.isUnix() || err == nil {
		d.tryAll([]netip.Addr{ip})
	} else {
		d.lookUp(ctx)
	}
	c.touch()
}

// watch has ctx cancel the dial, but not the connection that comes of it.
func (d *dialer) watch(ctx context.Context) {
	stop := context.AfterFunc(ctx, func() {
		d.conn.control(func() {
			if !d.conn.at(opened) {
				d.conn.fail(ctx.Err())
			}
		})
	})
	d.stopWatch = func() { stop() }
	if deadline, ok := ctx.Deadline(); ok {
		d.contextDeadline = later(d.home.loop.Now(), max(time.Until(deadline), 1))
	}
}

func (d *dialer) lookUp(parent context.Context) {
	ctx, cancel := context.WithCancel(parent)
	d.stopLookup = cancel
	go func() {
		network := "ip" + strings.TrimPrefix(d.target.network, "tcp")
		ips, err := d.config.Resolver.LookupNetIP(ctx, network, cmp.Or(d.target.host, "localhost"))
		d.conn.control(func() {
			if d.firstErr = cmp.Or(parent.Err(), err); !d.conn.is(failed | closed) {
				d.tryAll(ips)
			}
		})
	}()
}

func (d *dialer) tryAll(ips []netip.Addr) {
	for _, ip := range ips {
		if ip = ip.Unmap(); ip.Is4() && d.target.network == "tcp6" || ip.Is6() && d.target.network == "tcp4" {
			d.firstErr = fmt.Errorf("%v is not a %s address", ip, d.target.network)
		} else {
			d.addresses = append(d.addresses, netip.AddrPortFrom(ip, d.target.port))
		}
	}
	d.tryNext(nil)
}

// tryNext gives up the current attempt, if any, for a reason, and begins the next.
func (d *dialer) tryNext(reason error) {
	c := d.conn
	defer c.touch()
	for {
		if d.firstErr = cmp.Or(d.firstErr, reason); c.socket.FD >= 0 {
			d.home.io.Backend().Release(c.socket)
			c.socket.FD = -1
		}
		if len(d.addresses) == 0 {
			c.fail(d.firstErr)
			return
		}
		d.attemptDeadline, d.expired = d.deadline, false
		if now, left := d.home.loop.Now(), time.Duration(len(d.addresses)); left > 1 {
			d.attemptDeadline = now + (min(d.deadline, d.contextDeadline)-now)/left
		}
		d.peer, d.addresses = d.addresses[0], d.addresses[1:]
		if reason = d.connect(); reason == nil {
			d.awaitConnect()
			return
		}
	}
}

func (d *dialer) connect() (err error) {
	s := &d.conn.socket
	if s.FD, err = sys.NewStream(d.peer); err != nil {
		return err
	}
	options := &d.config.Socket
	if panicked := d.home.io.Guard(options.Control, func() { err = options.apply(s.FD, !s.Unix, false) }); panicked != nil || err != nil {
		return cmp.Or(panicked, err)
	}
	return sys.Connect(s.FD, d.peer, d.target.address)
}

func (d *dialer) awaitConnect() {
	d.conn.steps |= awaitingRoom
	d.home.io.Backend().Start(backend.Writable, d.conn.socket)
}

func (d *dialer) checkTime(now time.Duration) {
	switch c := d.conn; {
	case now < d.attemptDeadline:
	case c.at(awaitingRoom):
		d.attemptDeadline, d.expired = never, true
		d.home.io.Backend().Cancel(backend.Writable, c.socket)
	default:
		c.fail(os.ErrDeadlineExceeded)
	}
}

func (d *dialer) connectEnded(errno syscall.Errno) {
	switch c := d.conn; {
	case c.is(failed):
		c.touch()
	case errno == 0:
		if err := d.readAddresses(); err != nil {
			d.tryNext(err)
		} else {
			d.connected()
		}
	case d.expired:
		d.tryNext(os.ErrDeadlineExceeded)
	case errno == syscall.ECANCELED:
		d.awaitConnect()
	default:
		d.tryNext(os.NewSyscallError("poll", errno))
	}
}

func (d *dialer) readAddresses() error {
	c := d.conn
	if err := sys.ConnectResult(c.socket.FD); err != nil {
		return err
	}
	if c.socket.Unix {
		d.home.local, d.home.peerName = &net.UnixAddr{Net: "unix", Name: "@"}, d.target.address
		return nil
	}
	local := sys.LocalAddress(c.socket.FD)
	if local == d.peer {
		// Dialling a closed local port, the kernel can pick that very port to dial from.
		return os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	c.setPeer(d.peer)
	d.home.local, d.home.peerName = net.TCPAddrFromAddrPort(local), d.peer.Addr().Zone()
	return nil
}

func (d *dialer) connected() {
	c := d.conn
	if c.steps &^= connecting; d.config.TLS == nil {
		c.open()
		return
	}
	config := d.config.TLS
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = d.target.host
	}
	c.connectTLS(config)
}

// finish completes the dial, with an error unless the connection is open.
func (d *dialer) finish(err error) {
	for _, stop := range []func(){d.stopWatch, d.stopLookup} {
		if stop != nil {
			stop()
		}
	}
	c, done := d.conn, d.done
	c.extras.Load().dial, d.done = nil, nil
	if err != nil {
		err = fmt.Errorf("transport: dial %s %q: %w", d.target.network, d.target.address, err)
		_ = d.home.io.Guard(done, func() { done(nil, err) })
		return
	}
	if err := d.home.io.Guard(done, func() { done(c, nil) }); err != nil {
		c.fail(err)
	}
	if d.stage != 0 {
		(*connOwner)(c).Stop(d.stage)
	}
}
