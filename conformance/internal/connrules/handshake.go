package connrules

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var handshakeRules = []rule{
	{"Connections/Handshakes/WaitingForAPeerHoldsNoPlace", (*scene).waitingHoldsNoPlace},
	{"Connections/Handshakes/SlowPeerInACrowd", (*scene).slowPeerInCrowd},
	{"Connections/Handshakes/ComputationIsLimited", (*scene).computationIsLimited},
	{"Connections/Handshakes/QueueingIsNotTimed", (*scene).queueingIsNotTimed},
	{"Connections/Handshakes/RenegotiationIsRefused", (*scene).renegotiationRefused},
	{"Connections/Handshakes/AdoptServes", (*scene).adoptServesTLS},
	{"Connections/Handshakes/PanicInTheSessionCache", (*scene).sessionCachePanics},
	{"Connections/Backpressure/CiphertextIsToldAndTimed", (*scene).ciphertextToldAndTimed},
}

// A turnstile holds servers' handshakes in a callback, as if they were computing.
type turnstile struct {
	inside atomic.Int32
	opened context.Context
	open   context.CancelFunc
}

func (s *scene) newTurnstile() *turnstile {
	t := new(turnstile)
	t.opened, t.open = context.WithCancel(s.Context())
	return t
}

func (t *turnstile) hooks() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		t.inside.Add(1)
		<-t.opened.Done()
		return nil, nil
	}}
}

// A recorder keeps what is written to it, and has nothing to read.
type recorder struct {
	net.Conn
	written []byte
}

func (r *recorder) Read([]byte) (int, error) { return 0, io.EOF }

func (r *recorder) Write(p []byte) (int, error) {
	r.written = append(r.written, p...)
	return len(p), nil
}

// hello returns the first flight of one of the site's clients.
func (at *site) hello() []byte {
	var r recorder
	require.ErrorIs(at.s, tls.Client(&r, at.client).Handshake(), io.EOF)
	return r.written
}

func (s *scene) waitingHoldsNoPlace() {
	s.freeze()
	at := s.serve(s.loop(), secureTCP, s.spy(echoInput), transport.Config{MaxHandshakes: 2})
	hello := at.hello()
	for _, sent := range []int{1, 5, 6, len(hello) - 1, len(hello)} {
		for range 3 {
			require.NoError(s, s.connect(at.Addr()).write(hello[:sent]))
		}
	}
	s.rests()
	at.visit().ping()
}

// A dawdler is a client that calls pause before each flight.
type dawdler struct {
	net.Conn
	pause func()
}

func (d dawdler) Write(p []byte) (int, error) {
	d.pause()
	return d.Conn.Write(p)
}

func (s *scene) slowPeerInCrowd() {
	s.freeze()
	at := s.serve(s.loop(), secureTCP, s.spy(echoInput), transport.Config{MaxHandshakes: 1})
	peer, flights := s.connect(at.Addr()), 0
	peer.through(tls.Client(dawdler{peer, func() {
		if flights++; flights == 2 {
			require.NoError(s, s.connect(at.Addr()).write(at.hello()))
			s.rests()
			for range 5 {
				s.pass(time.Second)
			}
		}
	}}, at.client)).ping()
}

func (s *scene) computationIsLimited() {
	s.freeze()
	const limit = 3
	callback := s.newTurnstile()
	at := s.serve(s.loop(), secureUnix, s.spy(echoInput), transport.Config{TLS: callback.hooks(), MaxHandshakes: limit})
	var results []func() error
	for range rig.Effort(100, 12) {
		results = append(results, s.background(tls.Client(s.connect(at.Addr()), at.client).Handshake))
	}
	s.until("handshakes begin", func() bool { return callback.inside.Load() >= limit })
	s.rests()
	assert.EqualValues(s, limit, callback.inside.Load())
	s.pass(5 * time.Second)
	callback.open()
	for _, result := range results {
		require.NoError(s, result())
	}
}

// The first handshake's callback keeps the only place past everybody's timeout.
func (s *scene) queueingIsNotTimed() {
	s.freeze()
	callback, h := s.newTurnstile(), s.spy(nil)
	at := s.serve(s.loop(), secureUnix, h, transport.Config{TLS: callback.hooks(), MaxHandshakes: 1})
	require.NoError(s, s.connect(at.Addr()).write(at.hello()))
	s.until("the place is taken", func() bool { return callback.inside.Load() == 1 })
	honest := s.background(tls.Client(s.connect(at.Addr()), at.client).Handshake)
	stalled, gone := s.connect(at.Addr()), s.connect(at.Addr())
	for _, peer := range []*farEnd{stalled, gone} {
		require.NoError(s, peer.write(at.hello()))
	}
	gone.hangUp()
	s.until("every hello has arrived", func() bool { return at.Stats().BytesIn == uint64(4*len(at.hello())) })
	s.rests()
	for range 6 {
		s.pass(10 * time.Second)
	}
	require.Equal(s, 2, at.Stats().Conns)

	callback.open()
	require.NoError(s, honest())
	h.next()
	s.until("the peer that stalls is timed out", func() bool {
		s.pass(time.Second)
		return at.Stats().Conns == 1
	})
}

func (s *scene) renegotiationRefused() {
	at := s.serve(s.loop(), secureTCP, s.spy(nil), transport.Config{})
	at.client.Renegotiation = tls.RenegotiateOnceAsClient
	_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(at.Addr()), s.spy(nil), transport.DialConfig{TLS: at.client})
	assert.ErrorContains(s, err, "Renegotiation")
}

// adoptSecure adopts one end of a new connection, and returns the other.
func (s *scene) adoptSecure(config transport.DialConfig) *farEnd {
	listener := s.netListen("tcp")
	peer := s.connect(listener.Addr())
	require.NoError(s, transport.Adopt(s.loop(), s.accept(listener).halfCloser, s.spy(echoInput), config,
		func(_ *transport.Conn, err error) { assert.NoError(s, err) }))
	return peer
}

func (s *scene) adoptServesTLS() {
	server, client := s.tlsConfigs()
	peer := s.adoptSecure(transport.DialConfig{TLS: server})
	peer.through(tls.Client(peer, client)).ping()

	client.Certificates = server.Certificates // with a server's name, it is still a client's
	peer = s.adoptSecure(transport.DialConfig{TLS: client})
	peer.through(tls.Server(peer, server)).ping()
}

type panickingCache struct{}

func (panickingCache) Get(string) (*tls.ClientSessionState, bool) { return nil, false }
func (panickingCache) Put(string, *tls.ClientSessionState)        { panic("in Put") }

// In TLS 1.3 a ticket comes after the handshake, among the records that the loop reads.
func (s *scene) sessionCachePanics() {
	s.config.OnPanic = func(*loop.PanicError) {}
	_, bystander := s.pair("tcp", s.spy(echoInput), transport.Options{})
	server, client := s.tlsConfigs()
	server.SessionTicketsDisabled, client.ClientSessionCache = false, panickingCache{}
	h := s.spy(nil)
	address := schemeAddress(s.listenOn(s.loop(), loopbackTCP, s.spy(nil), transport.Config{TLS: server}).Addr())
	_, err := transport.DialWait(looptest.Context(s), s.loop(), address, h, transport.DialConfig{TLS: client})
	require.NoError(s, err)
	w := h.next()
	looptest.Await(s, w.ended)
	assert.ErrorAs(s, w.cause, new(*loop.PanicError))
	bystander.ping()
}

// Across these sizes, the socket fills on either side of each watermark.
func (s *scene) ciphertextToldAndTimed() {
	s.freeze()
	h, options := s.spy(nil), transport.Options{WriteTimeout: time.Minute, Socket: transport.SocketOptions{SendBuffer: 192 * kib}}
	at := s.serve(s.loop(), secureUnix, h, transport.Config{Options: options})
	var conns []*watched
	for size := 260 * kib; size < mib; size += rig.Effort(8*kib, 32*kib) {
		at.visit()
		w := h.next()
		require.NoError(s, w.WriteShared(rig.Payload(size)))
		conns = append(conns, w)
	}
	s.rests()
	for _, w := range conns {
		require.Equal(s, w.Writable(), w.count("writable") == w.count("unwritable"), "the handler was told %v", w.history())
	}
	conns = slices.DeleteFunc(conns, func(w *watched) bool { return w.Unsent() == 0 })
	require.NotEmpty(s, conns)
	for _, w := range conns {
		w.passUntilClosed(2 * time.Minute)
		w.closesWith(os.ErrDeadlineExceeded)
	}
}
