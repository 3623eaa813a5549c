package connrules

import (
	"errors"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var forwardRules = slices.Concat(
	across("Connections/Forward/BothWaysWithHalfClose", (*scene).forwardBothWays, everyMedium...),
	across("Connections/Forward/SizesChange", (*scene).forwardChangingSizes, plainTCP),
	across("Connections/Forward/SenderWaitsForReader", (*scene).forwardPushesBack, plainTCP, plainUnix),
	[]rule{
		{"Connections/Forward/AcrossLoopsWithKeptInput", (*scene).forwardAcrossLoops},
		{"Connections/Forward/TakesEffectAtOnce", (*scene).forwardAtOnce},
		{"Connections/Forward/StaysWithinASmallMaxOutput", (*scene).forwardWithinSmallLimit},
		{"Connections/Forward/FailureFollowsWhatArrived", (*scene).forwardFailure},
		{"Connections/Forward/FailureDoesNotWaitForEver", (*scene).forwardFailureGivesUp},
		{"Connections/Forward/CloseAndAbortArePassedOn", (*scene).forwardCloseAndAbort},
		{"Connections/Forward/ToOneThatHasEnded", (*scene).forwardToEnded},
		{"Connections/Forward/PausesAndOwnWrites", (*scene).forwardPausesAndWrites},
		{"Connections/Forward/OutlivesARebuild", (*scene).forwardRebuilds},
		{"Connections/Forward/HandlerCanTakeOverAShutdown", (*scene).forwardOwnDrain},
		{"Connections/Forward/RunsOnThroughAShutdown", (*scene).forwardShutdown},
	},
)

// A tunnel is a client and an upstream, and the two connections that forward between them.
type tunnel struct {
	in, out          *watched
	client, upstream *farEnd
	server           *transport.Server
}

func (s *scene) tunnel(m medium) tunnel { return s.tunnelWith(m, m.network, transport.Options{}) }

// tunnelWith fixes the kernel's buffers, which could otherwise grow to hold a whole payload.
func (s *scene) tunnelWith(m medium, upstream string, options transport.Options) tunnel {
	const kernelBuffer = 128 * kib
	options.Socket = transport.SocketOptions{ReceiveBuffer: kernelBuffer, SendBuffer: kernelBuffer}
	h := s.spy(func(_ *transport.Conn, data []byte) int {
		s.Error("a forwarded connection's handler got input")
		return len(data)
	})
	at := s.serve(s.loop(), m, h, transport.Config{Options: options})
	t := tunnel{client: at.visit(), in: h.next(), server: at.Server}
	t.out, t.upstream = s.dialledPair(upstream, h, options)
	for _, peer := range []*farEnd{t.client, t.upstream} {
		if tcp, ok := peer.socket().halfCloser.(*net.TCPConn); ok {
			require.NoError(s, errors.Join(tcp.SetReadBuffer(kernelBuffer), tcp.SetWriteBuffer(kernelBuffer)))
		}
	}
	s.on(func() { t.in.Forward(t.out.Conn) })
	return t
}

// carries checks that data reaches the other end while it is being sent.
func (p *farEnd) carries(data []byte, to *farEnd) {
	p.s.Helper()
	written := p.s.background(func() error { return p.write(data) })
	to.expect(data)
	require.NoError(p.s, written())
}

// heavy makes both directions heavy streams, which a backend may treat differently.
func (t tunnel) heavy() tunnel {
	t.client.carries(rig.Payload(2*mib), t.upstream)
	t.upstream.carries(rig.Payload(2*mib), t.client)
	return t
}

func (s *scene) forwardBothWays(m medium) {
	t := s.tunnel(m)
	echoed := s.background(func() error {
		_, err := io.Copy(t.upstream.halfCloser, struct{ io.Reader }{t.upstream})
		return err
	})
	t.client.echoes(rig.Payload(4 * mib))
	t.client.finish()
	require.NoError(s, echoed())
	t.upstream.carries(rig.Payload(mib), t.client)
	t.upstream.finish()
	t.client.expectEOF()
	t.in.closesWith(io.EOF)
	t.out.closesWith(io.EOF)
	assert.Equal(s, []uint64{4 * mib, 5 * mib}, []uint64{t.out.BytesOut(), t.out.BytesIn()})
	if !m.secure {
		assert.Equal(s, []uint64{4 * mib, 5 * mib}, []uint64{t.in.BytesIn(), t.in.BytesOut()})
	}
}

func (s *scene) forwardChangingSizes(m medium) {
	t := s.tunnel(m)
	for smallOnes := range 12 {
		t.client.carries(rig.Payload(100*kib+smallOnes*50_001), t.upstream)
		for size := range smallOnes {
			t.client.carries(rig.Payload(1+size), t.upstream)
		}
	}
	t.client.carries(rig.Payload(mib), t.upstream)
	s.rests()
	t.client.finish()
	t.upstream.expectEOF()
	s.rests()
}

func (s *scene) forwardPushesBack(m medium) {
	t := s.tunnel(m).heavy()
	heap := s.gauge()
	sent := t.client.fill()
	heap.requireWithin(mib, 2, plainCost+rig.FullSocketHeap())
	t.upstream.carries([]byte("the other way is free"), t.client)
	t.client.finish()
	t.upstream.expect(rig.Payload(sent))
	t.upstream.expectEOF()
}

// forwardAtOnce has input reach the loop ahead of the change of handlers.
func (s *scene) forwardAtOnce() {
	h := s.spy(nil)
	in, client := s.pair("unix", h, transport.Options{})
	out, upstream := s.dialledPair("unix", h, transport.Options{})
	release := looptest.Block(s, s.loop())
	in.Forward(out.Conn)
	client.say("up")
	upstream.say("down")
	s.tap.Exact.Store(true)
	release()
	upstream.hear("up")
	client.hear("down")
}

func (s *scene) forwardWithinSmallLimit() {
	s.tunnelWith(plainUnix, "unix", transport.Options{HighWatermark: 4 * kib, MaxOutput: 8 * kib}).heavy()
}

func (s *scene) forwardAcrossLoops() {
	h := s.spy(takeLine)
	server := s.listenOn(s.group(2), loopbackTCP, h, transport.Config{})
	first, a := s.join(server, h)
	second, b := s.join(server, h)
	require.NotSame(s, first.Loop(), second.Loop())
	a.say("route\nkept")
	first.awaitInput([]byte("route\n"))
	second.Pause()
	b.say("early\n")
	first.Forward(second.Conn)
	b.hear("kept")
	a.hear("early\n")
	tunnel{client: a, upstream: b}.heavy()
	a.reset()
	b.expectReset()
}

// stalledTunnel has lost its upstream, whose reply the client has yet to read.
func (s *scene) stalledTunnel() (t tunnel, reply []byte) {
	s.freeze()
	t, reply = s.tunnelWith(plainTCP, "unix", transport.Options{HighWatermark: 4 * mib}), rig.Payload(2*mib)
	require.NoError(s, t.upstream.write(reply))
	s.until("the reply has arrived", func() bool { return t.out.BytesIn() == 2*mib })
	s.settle()
	t.out.Abort()
	t.out.closesWith(transport.ErrAborted)
	s.pass(time.Minute)
	require.False(s, t.in.Closed())
	return t, reply
}

func (s *scene) forwardFailure() {
	t, reply := s.stalledTunnel()
	require.NoError(s, t.client.write(rig.Payload(4*mib)), "a client may read only once it has written")
	t.client.expect(reply)
	t.in.awaitAcknowledgement()
	s.pass(time.Second)
	t.client.expectReset()
	t.in.closesWith(transport.ErrAborted)
}

func (s *scene) forwardFailureGivesUp() {
	t, _ := s.stalledTunnel()
	t.in.passUntilClosed(time.Hour)
	t.client.expectReset()
}

func (s *scene) forwardCloseAndAbort() {
	t := s.tunnel(plainTCP).heavy()
	require.NoError(s, t.in.Close())
	t.client.expectEOF()
	t.client.hangUp()
	t.upstream.expectEOF()
	t.upstream.hangUp()
	t.out.closesWith(net.ErrClosed)

	t = s.tunnel(plainTCP).heavy()
	t.client.say("last words")
	s.until("they have arrived", func() bool { return t.in.BytesIn() > 2*mib })
	t.client.reset()
	t.upstream.hear("last words")
	t.upstream.expectReset()
	t.in.closesWith(syscall.ECONNRESET)
	t.out.closesWith(syscall.ECONNRESET)
}

func (s *scene) forwardToEnded() {
	ended, _ := s.pair("tcp", s.spy(nil), transport.Options{})
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	ended.Abort()
	ended.closesWith(transport.ErrAborted)
	w.Forward(ended.Conn)
	peer.expectReset()
}

func (s *scene) forwardPausesAndWrites() {
	t := s.tunnel(plainTCP).heavy()
	resume := t.in.Suspend()
	t.client.say("forwarded")
	s.rests()
	t.out.send(rig.Payload(rig.HugePayload()))
	resume()
	t.upstream.expect(rig.Payload(rig.HugePayload()))
	t.upstream.hear("forwarded")
}

func (s *scene) forwardRebuilds() {
	var broken atomic.Bool
	s.tap.Wait = func(inner backend.Backend, timeout time.Duration) (backend.Outcome, error) {
		if broken.Swap(false) {
			return backend.Nothing, syscall.EIO
		}
		return inner.Wait(timeout)
	}
	t := s.tunnel(plainTCP).heavy()
	broken.Store(true)
	t.heavy()
	assert.NotZero(s, s.loop().Stats().Rebuilds)
}

func (s *scene) forwardShutdown() {
	t := s.tunnel(plainTCP).heavy()
	s.on(func() { assert.NoError(s, t.server.Shutdown(s.Context())) })
	s.settle()
	t.heavy()
	assert.Error(s, t.server.Shutdown(rig.EndedContext()))
	t.client.expectReset()
	t.upstream.expectReset()
}

func (s *scene) forwardOwnDrain() {
	h := goodbyeSpy{s.spy(nil)}
	server := s.listen("tcp", h, transport.Options{})
	in, client := s.join(server, h)
	out, upstream := s.dialledPair("tcp", s.spy(nil), transport.Options{})
	s.on(func() { in.Forward(out.Conn) })
	client.carries([]byte("a request"), upstream)
	upstream.carries([]byte("a reply"), client)
	s.on(func() { assert.NoError(s, server.Shutdown(s.Context())) })
	client.hear("goodbye")
	client.expectEOF()
	client.hangUp()
	upstream.expectEOF()
}
