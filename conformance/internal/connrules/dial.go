package connrules

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/memnet"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var dialRules = []rule{
	{"Dial/OpensOnItsLoopWithItsState", overBoth((*scene).dialOpens)},
	{"Dial/ClosedPort", (*scene).dialRefused},
	{"Dial/EndsWhileInProgress", (*scene).dialInterrupted},
	{"Dial/TriesEachAddress", (*scene).dialTriesEach},
	{"Dial/FailedOrCancelledLookUp", (*scene).dialLookUp},
	{"Dial/CancelRacesSuccess", (*scene).dialCancelRace},
	{"Dial/ControlFails", (*scene).dialControlFails},
}

// A dialAttempt counts the completions of one Dial.
type dialAttempt struct {
	*spy
	results chan error
}

func (s *scene) startDial(ctx context.Context, address string, config transport.DialConfig) dialAttempt {
	s.Helper()
	l, d := s.loop(), dialAttempt{s.spy(echoInput), make(chan error, 2)}
	s.on(func() {
		assert.NoError(s, transport.Dial(ctx, l, address, d.spy, config, func(c *transport.Conn, err error) {
			assert.True(s, l.InLoop())
			assert.Equal(s, err == nil, c != nil)
			assert.Equal(s, err == nil, len(d.opened) == 1, "OnOpen comes first, and only on success")
			d.results <- err
		}))
	})
	return d
}

func (d dialAttempt) result() error {
	d.s.Helper()
	err := looptest.Await(d.s, d.results)
	d.s.settle()
	assert.Empty(d.s, d.results, "it completed twice")
	return err
}

func (d dialAttempt) staysPending() {
	d.s.Helper()
	d.s.settle()
	require.Empty(d.s, d.results)
}

// silentPort ignores attempts to connect.
func (s *scene) silentPort(at netip.AddrPort) netip.AddrPort {
	if rig.Descriptors.Present() {
		return s.fullBacklog(at)
	}
	listener, err := rig.Listen("tcp", at.String())
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, listener.Close()) })
	listener.(*memnet.Listener).Ignore()
	return backend.AddressOf(listener.Addr()).IP
}

func loopbackHost(last byte, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, last}), port)
}

func (s *scene) dialOpens(network string) {
	listener := s.netListen(network)
	ctx, cancel := context.WithCancel(context.Background())
	d := s.startDial(ctx, schemeAddress(listener.Addr()), transport.DialConfig{State: "mine"})
	require.NoError(s, d.result())
	w := d.next()
	assert.Same(s, s.loop(), w.Loop())
	assert.Equal(s, "mine", w.State())
	cancel()
	w.staysOpen()
	s.accept(listener).ping()
	s.on(func() {
		_, err := transport.DialWait(ctx, s.loop(), schemeAddress(listener.Addr()), d.spy, transport.DialConfig{})
		assert.ErrorIs(s, err, loop.ErrWouldBlock)
	})
}

func (s *scene) dialRefused() {
	closed := rig.ClosedPort(s)
	ctx := context.Background()
	assert.ErrorIs(s, s.startDial(ctx, closed.String(), transport.DialConfig{}).result(), syscall.ECONNREFUSED)
	if rig.UnixSockets.Present() {
		assert.ErrorIs(s, s.startDial(ctx, s.address("unix"), transport.DialConfig{}).result(), os.ErrNotExist)
	}
	assert.ErrorContains(s, s.startDial(ctx, "tcp6://"+closed.String(), transport.DialConfig{}).result(), "no suitable address")
	assert.Zero(s, s.loop().Stats().Sockets)
}

func (s *scene) dialInterrupted() {
	s.freeze()
	silent := s.silentPort(loopbackHost(1, 0)).String()
	assert.ErrorIs(s, s.startDial(rig.EndedContext(), silent, transport.DialConfig{}).result(), context.Canceled)

	ctx, cancel := context.WithCancel(context.Background())
	cancelled := s.startDial(ctx, silent, transport.DialConfig{})
	late := s.startDial(context.Background(), silent, transport.DialConfig{})
	aborted := s.startDial(context.Background(), silent, transport.DialConfig{Timeout: time.Hour})
	cancelled.staysPending()
	cancel()
	assert.ErrorIs(s, cancelled.result(), context.Canceled)
	s.pass(29 * time.Second)
	late.staysPending()
	s.pass(time.Second)
	assert.ErrorIs(s, late.result(), os.ErrDeadlineExceeded)
	assert.ErrorIs(s, s.loop().Shutdown(rig.EndedContext()), context.Canceled)
	assert.ErrorIs(s, aborted.result(), transport.ErrAborted)

	looptest.Await(s, s.loop().Done())
	_, err := transport.DialWait(context.Background(), s.loop(), silent, late.spy, transport.DialConfig{})
	assert.ErrorIs(s, err, loop.ErrClosed)
}

func (s *scene) dialTriesEach() {
	rig.LoopbackRange.Need(s)
	listener := s.netListen("tcp")
	open := listener.Addr().(*net.TCPAddr).AddrPort()
	closed := loopbackHost(2, open.Port()) // no one else can take the port on all addresses
	address := fmt.Sprintf("upstream.test.:%d", open.Port())

	var attempts atomic.Int32
	config := transport.DialConfig{Timeout: 10 * time.Second, Resolver: mockResolver(closed, loopbackHost(1, 0))}
	config.Socket.Control = func(uintptr) error {
		attempts.Add(1)
		return nil
	}
	d := s.startDial(context.Background(), address, config)
	require.NoError(s, d.result())
	if rig.Descriptors.Present() {
		assert.EqualValues(s, 2, attempts.Load())
	}
	assert.Equal(s, listener.Addr().String(), d.next().RemoteAddr().String())
	s.accept(listener).ping()

	config.Resolver = mockResolver(closed, closed)
	assert.ErrorIs(s, s.startDial(context.Background(), address, config).result(), syscall.ECONNREFUSED)
}

func (s *scene) dialLookUp() {
	const address = "upstream.test.:1"
	err := s.startDial(context.Background(), address, transport.DialConfig{Resolver: mockResolver()}).result()
	assert.ErrorAs(s, err, new(*net.DNSError))

	asking, asked := context.WithCancel(context.Background())
	defer asked()
	stuck := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		asked()
		<-ctx.Done()
		return nil, ctx.Err()
	}}
	ctx, cancel := context.WithCancel(context.Background())
	d := s.startDial(ctx, address, transport.DialConfig{Resolver: stuck})
	looptest.Await(s, asking.Done())
	d.staysPending()
	cancel()
	assert.ErrorIs(s, d.result(), context.Canceled)
}

func (s *scene) dialCancelRace() {
	address := schemeAddress(s.listen("tcp", transport.BaseHandler{}, transport.Options{}).Addr())
	for range rig.Effort(100, 10) {
		ctx, cancel := context.WithCancel(context.Background())
		go cancel()
		d := s.startDial(ctx, address, transport.DialConfig{})
		if err := d.result(); err == nil {
			d.next().staysOpen()
		} else {
			require.ErrorIs(s, err, context.Canceled)
		}
	}
}

func (s *scene) dialControlFails() {
	rig.Descriptors.Need(s)
	s.config.OnPanic = func(*loop.PanicError) {}
	address := schemeAddress(s.netListen("tcp").Addr())
	var config transport.DialConfig
	config.Socket.Control = func(uintptr) error { return syscall.EPERM }
	assert.ErrorIs(s, s.startDial(context.Background(), address, config).result(), syscall.EPERM)
	config.Socket.Control = func(uintptr) error { panic("in Control") }
	assert.ErrorAs(s, s.startDial(context.Background(), address, config).result(), new(*loop.PanicError))
}
