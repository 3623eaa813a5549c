package transport

import (
	"cmp"
	"context"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
)

// literal returns an address for which package net has no rule to apply.
func (e *endpoint) literal() (netip.AddrPort, bool) {
	to, err := netip.ParseAddrPort(e.address)
	ip := to.Addr()
	if err != nil || e.isUnix() || ip.Zone() != "" || ip.IsUnspecified() || ip.Is4In6() {
		return to, false
	}
	return to, e.network == "tcp" || ip.Is4() == (e.network == "tcp4")
}

// connectOffLoop leaves resolving and connecting to package net, on a goroutine.
func (d *dialer) connectOffLoop(parent context.Context, limit time.Duration) {
	// Package net shares the time until the deadline among a name's addresses.
	ctx, cancel := context.WithTimeout(parent, limit)
	d.cancel = cancel
	go func() {
		defer cancel()
		network := d.home.io.Network()
		stream, err := network.Dial(ctx, d.target.network, d.target.address, d.config.Resolver, d.config.Socket.forBackend(false))
		if err != nil {
			err = cmp.Or(parent.Err(), pastDeadline(parent, context.DeadlineExceeded), pastDeadline(ctx, os.ErrDeadlineExceeded), err)
		}
		_ = d.home.io.Step(func() { // the slot keeps the loop from refusing
			if err == nil && d.interruption != nil {
				network.Close(stream.FD)
			}
			d.attemptEnded(stream, cmp.Or(d.interruption, err))
		})
	}()
}

// pastDeadline returns err once ctx's deadline has passed, which package net can notice just
// before ctx does.
func pastDeadline(ctx context.Context, err error) error {
	if deadline, has := ctx.Deadline(); has && !time.Now().Before(deadline) {
		return err
	}
	return nil
}

// connectOnLoop is a third faster, as it needs no goroutine and no copy of the descriptor.
func (d *dialer) connectOnLoop(connector backend.Connector, to netip.AddrPort) {
	var err error
	if d.socket.FD, err = connector.Connect(to, d.config.Socket.forBackend(false)); err != nil {
		d.attemptEnded(backend.Stream{}, err)
		return
	}
	d.cancel = func() { d.home.io.Backend().Cancel(backend.Writable, d.socket) }
	d.home.io.Backend().Start(backend.Writable, d.socket)
}

// Complete ends connectOnLoop.
func (d *dialer) Complete(event *backend.Event) {
	var stream backend.Stream
	err := d.interruption
	switch {
	case err != nil:
	case event.Err == syscall.ECANCELED, event.Err == syscall.EINTR: // by a rebuild, or a signal
		d.home.io.Backend().Start(backend.Writable, d.socket)
		return
	case event.Err != 0:
		err = os.NewSyscallError("poll", event.Err)
	default:
		to, _ := d.target.literal()
		stream, err = d.home.io.Network().(backend.Connector).Connected(d.socket.FD, to)
	}
	if err != nil {
		d.home.io.Backend().Release(d.socket)
	}
	d.attemptEnded(stream, err)
}
