package connrules

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A medium is what a connection runs over.
type medium struct {
	network string
	secure  bool
}

var (
	plainTCP, secureTCP   = medium{"tcp", false}, medium{"tcp", true}
	plainUnix, secureUnix = medium{"unix", false}, medium{"unix", true}

	everyMedium = []medium{plainTCP, secureTCP, plainUnix, secureUnix}
)

func (m medium) String() string {
	if m.secure {
		return m.network + "+tls"
	}
	return m.network
}

// across makes a rule for each medium, so that each has a scene of its own.
func across(name string, check func(*scene, medium), media ...medium) (rules []rule) {
	for _, m := range media {
		rules = append(rules, rule{name + "/" + m.String(), func(s *scene) {
			if m.network == "unix" {
				rig.UnixSockets.Need(s)
			}
			check(s, m)
		}})
	}
	return rules
}

// tlsConfigs returns a server's configuration, and that of a client that trusts it.
func (s *scene) tlsConfigs() (server, client *tls.Config) {
	certificate, roots := certtest.New(s, "server.test")
	return &tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true},
		&tls.Config{RootCAs: roots, ServerName: "server.test", CurvePreferences: []tls.CurveID{tls.X25519}}
}

// A site is a server, and what its clients need to reach it.
type site struct {
	*transport.Server
	s      *scene
	client *tls.Config // or nil
}

// serve keeps the hooks of a config.TLS that is set, and adds a certificate.
func (s *scene) serve(loops loop.Set, m medium, h transport.Handler, config transport.Config) *site {
	s.Helper()
	at := &site{s: s}
	if hooks := config.TLS; m.secure {
		if config.TLS, at.client = s.tlsConfigs(); hooks != nil {
			config.TLS.GetConfigForClient = hooks.GetConfigForClient
		}
	}
	at.Server = s.listenOn(loops, s.address(m.network), h, config)
	return at
}

// visit connects a new peer.
func (at *site) visit() *farEnd {
	at.s.Helper()
	return at.greet(at.s.connect(at.Addr()))
}

// greet makes the handshake on a peer that has connected, if the site needs one.
func (at *site) greet(peer *farEnd) *farEnd {
	at.s.Helper()
	if at.client == nil {
		return peer
	}
	return peer.through(tls.Client(peer, at.client))
}

// pairOver returns both ends of a connection to a new server.
func (s *scene) pairOver(m medium, h spying, options transport.Options) (*watched, *farEnd) {
	s.Helper()
	peer := s.serve(s.loop(), m, h, transport.Config{Options: options}).visit()
	return h.next(), peer
}

// dialledOver is pairOver with the loop as the client.
func (s *scene) dialledOver(m medium, h spying) (*watched, *farEnd) {
	s.Helper()
	if !m.secure {
		return s.dialledPair(m.network, h, transport.Options{})
	}
	listener := s.netListen(m.network)
	server, client := s.tlsConfigs()
	require.NoError(s, transport.Dial(context.Background(), s.loop(), schemeAddress(listener.Addr()), h,
		transport.DialConfig{TLS: client}, func(_ *transport.Conn, err error) { assert.NoError(s, err) }))
	peer := s.accept(listener)
	peer = peer.through(tls.Server(peer, server))
	return h.next(), peer
}

// A secured is a TLS connection that knows the peer beneath it.
type secured struct {
	*tls.Conn
	beneath *farEnd
}

// through shakes hands on conn, which runs over p, and returns the peer that uses it.
func (p *farEnd) through(conn *tls.Conn) *farEnd {
	p.s.Helper()
	require.NoError(p.s, conn.Handshake())
	return &farEnd{secured{conn, p}, p.s}
}

// socket returns the peer without its TLS.
func (p *farEnd) socket() *farEnd {
	if c, ok := p.halfCloser.(secured); ok {
		return c.beneath
	}
	return p
}

// offer sends as much of data as the loop takes, and stops at a failure.
func (p *farEnd) offer(data []byte) (sent int) {
	for refusals := 0; sent < len(data) && refusals < 2; p.s.settle() {
		if n, _ := rig.WriteNow(p.halfCloser, data[sent:]); n > 0 {
			sent, refusals = sent+n, 0
		} else {
			refusals++
		}
	}
	return sent
}

// inKernel returns the output that the network holds for the peer, or zero once closed.
func (w *watched) inKernel() (queued int) {
	w.s.on(func() {
		if !errors.Is(w.Control(func(uintptr) error { return nil }), net.ErrClosed) {
			queued = loopio.Of(w.Loop()).Network().Unacknowledged(w.s.tap.Controlled.Load())
		}
	})
	return queued
}

// awaitAcknowledgement is needed because TCP acknowledges on the real clock.
func (w *watched) awaitAcknowledgement() {
	w.s.Helper()
	w.s.until("the peer has acknowledged everything", func() bool { return w.Unsent() == 0 && w.inKernel() == 0 })
}

// passUntilClosed lets up to limit go by, in steps.
func (w *watched) passUntilClosed(limit time.Duration) {
	w.s.Helper()
	const steps = 16
	for i := 0; i < steps && !w.Closed(); i++ {
		w.s.pass(limit / steps)
	}
	w.s.until("the connection has closed", w.Closed)
}
