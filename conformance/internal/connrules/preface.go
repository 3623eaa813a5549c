package connrules

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

var prefaceRules = slices.Concat(
	across("Connections/Preface/GivesTheAddresses", (*scene).prefaceGivesAddresses, everyMedium...),
	across("Connections/Preface/ArrivesAByteAtATime", (*scene).prefaceDrips, plainUnix, secureUnix),
	across("Connections/Preface/BadOnesCloseOnlyTheirOwn", (*scene).badPrefaces, plainUnix, secureUnix),
	across("Connections/Preface/IsSentOnADial", (*scene).prefaceOnADial, plainTCP, secureTCP),
	[]rule{
		{"Connections/Preface/InputAndEOFInTheSameRead", (*scene).prefaceWithInputAndEOF},
		{"Connections/Preface/IsNotBelievedFromOthers", (*scene).prefaceFromOthers},
		{"Connections/Preface/Stalled", (*scene).prefaceStalls},
		{"Connections/Preface/Shutdown", (*scene).prefaceAtShutdown},
		{"Connections/Preface/FaultyReaders", (*scene).faultyPrefaces},
		{"Connections/Preface/PortChecksAreNotLogged", (*scene).portChecksAreNotLogged},
	},
)

const proxyLine = "PROXY TCP4 192.0.2.1 192.0.2.2 1234 443\r\n"

func (s *scene) trusting(sources string) transport.Config {
	receiver, err := proxyproto.Trust(sources)
	require.NoError(s, err)
	return transport.Config{Preface: receiver}
}

func (s *scene) proxied() transport.Config { return s.trusting("127.0.0.1, unix") }

// A refusalSpy also hears of the connections that never open.
type refusalSpy struct {
	*spy
	refused chan error
}

func (s *scene) refusalSpy() refusalSpy { return refusalSpy{s.spy(echoInput), make(chan error, 16)} }

func (h refusalSpy) OnHandshakeError(_ *transport.Conn, cause error) { h.refused <- cause }

func (h refusalSpy) refuses(cause error) {
	h.s.Helper()
	assert.ErrorIs(h.s, looptest.Await(h.s, h.refused), cause)
	assert.Empty(h.s, h.opened)
}

// visitAfter sends header, in one write with the hello if the site has TLS.
func (at *site) visitAfter(header string) *farEnd {
	peer := at.s.connect(at.Addr())
	if at.client == nil {
		peer.say(header)
		return peer
	}
	return peer.through(tls.Client(&eager{farEnd: peer, before: header}, at.client))
}

func addressesOf(w *watched) string { return fmt.Sprint(w.RemoteAddr(), w.LocalAddr()) }

func (s *scene) prefaceGivesAddresses(m medium) {
	h := s.spy(echoInput)
	at := s.serve(s.loop(), m, h, s.proxied())
	for _, ends := range [][2]net.Addr{
		{&net.TCPAddr{IP: net.ParseIP("2001:db8::1"), Port: 1}, &net.TCPAddr{IP: net.ParseIP("2001:db8::2"), Port: 2}},
		{&net.UnixAddr{Net: "unix", Name: "/client"}, &net.UnixAddr{Net: "unix", Name: "/balancer"}},
		{nil, nil},
	} {
		header, err := proxyproto.Format(2, ends[0], ends[1])
		require.NoError(s, err)
		peer := at.visitAfter(string(header))
		w := h.next()
		if ends[0] == nil {
			assert.Equal(s, at.Addr().String(), w.LocalAddr().String())
			assert.Equal(s, at.Addr().Network(), w.RemoteAddr().Network())
		} else {
			assert.Equal(s, fmt.Sprint(ends[0], ends[1]), addressesOf(w))
		}
		peer.echoes(rig.Payload(overfull))
	}
}

func (s *scene) prefaceDrips(m medium) {
	h := s.spy(echoInput)
	at := s.serve(s.loop(), m, h, s.proxied())
	peer := s.connect(at.Addr())
	for _, b := range proxyLine {
		s.settle()
		require.Empty(s, h.opened)
		peer.say(string(b))
	}
	at.greet(peer).ping()
	assert.Equal(s, "192.0.2.1:1234 192.0.2.2:443", addressesOf(h.next()))
}

func (s *scene) prefaceWithInputAndEOF() {
	h := s.spy(echoInput)
	at := s.serve(s.loop(), plainUnix, h, s.proxied())
	release := looptest.Block(s, s.loop())
	peer := at.visitAfter(proxyLine + proxyLine)
	peer.finish()
	release()
	peer.hear(proxyLine) // the second is input
	peer.expectEOF()
	h.next().closesWith(io.EOF)
}

func (s *scene) prefaceFromOthers() {
	h := s.spy(echoInput)
	peer := s.serve(s.loop(), plainTCP, h, s.trusting("192.0.2.0/24, unix")).visitAfter(proxyLine)
	peer.hear(proxyLine)
	assert.Equal(s, fmt.Sprint(peer.LocalAddr(), peer.RemoteAddr()), addressesOf(h.next()))
}

// The clock stands still, so none of these waits for a timeout.
func (s *scene) badPrefaces(m medium) {
	s.freeze()
	h := s.refusalSpy()
	at := s.serve(s.loop(), m, h, s.proxied())
	bystander := at.visitAfter(proxyLine)
	h.next()
	for text, cause := range map[string]error{
		"GET /":                                  proxyproto.ErrMissing,
		"PROXY TCP4 nonsense\r\n" + proxyLine:    proxyproto.ErrMalformed,
		"PROXY TCP4 " + strings.Repeat("1", 200): proxyproto.ErrTooLarge,
		"\r\n\r\n\x00\r\nQUIT\n\x21\x11\xff\xff": proxyproto.ErrTooLarge,
		"PROXY TCP4":                             io.ErrUnexpectedEOF,
	} {
		peer := s.connect(at.Addr())
		if peer.say(text); text == "PROXY TCP4" {
			peer.finish()
		}
		peer.expectEOF()
		peer.hangUp()
		h.refuses(cause)
		bystander.ping()
	}
}

func (s *scene) prefaceStalls() {
	s.freeze()
	h := s.refusalSpy()
	at := s.serve(s.loop(), plainUnix, h, s.proxied())
	prompt := at.visitAfter(proxyLine)
	h.next()
	s.connect(at.Addr())
	dripping := s.connect(at.Addr())
	s.until("they are accepted", func() bool { return at.Stats().Conns == 3 })
	s.rests()
	for _, b := range "PRO" {
		s.pass(3 * time.Second)
		dripping.say(string(b))
	}
	s.settle()
	assert.Empty(s, h.refused)
	s.pass(time.Second)
	h.refuses(os.ErrDeadlineExceeded)
	h.refuses(os.ErrDeadlineExceeded)
	s.pass(time.Hour)
	prompt.ping()
}

func (s *scene) prefaceAtShutdown() {
	s.freeze()
	h := s.refusalSpy()
	at := s.serve(s.loop(), plainUnix, h, s.proxied())
	late := at.visitAfter("PROXY ")
	at.visitAfter("PROXY ")
	s.on(func() { assert.NoError(s, at.Shutdown(s.Context())) })
	looptest.Await(s, at.StopAccepting())
	s.rests()
	late.say("UNKNOWN\r\nrequest")
	late.hear("request")
	h.next()
	late.hangUp()
	s.pass(time.Second)
	h.refuses(transport.ErrShutdown)
	looptest.Await(s, at.Done())
}

type prefaceFunc func(data []byte) transport.Header

func (prefaceFunc) Expects(net.Addr) bool { return true }

func (f prefaceFunc) Read(_ *transport.Conn, data []byte) (transport.Header, error) {
	return f(data), nil
}

func (s *scene) faultyPrefaces() {
	s.config.OnPanic = func(*loop.PanicError) {}
	for says, preface := range map[string]prefaceFunc{
		"longer than": func([]byte) transport.Header { return transport.Header{} },
		"took":        func(data []byte) transport.Header { return transport.Header{Size: len(data) + 1} },
		"on purpose":  func([]byte) transport.Header { panic("on purpose") },
	} {
		h := s.refusalSpy()
		peer := s.connect(s.serve(s.loop(), plainUnix, h, transport.Config{Preface: preface}).Addr())
		_ = peer.write(rig.Payload(100 * kib)) // it may be cut off
		peer.hangUp()
		assert.ErrorContains(s, looptest.Await(s, h.refused), says)
	}
}

func (s *scene) portChecksAreNotLogged() {
	var logged bytes.Buffer
	s.config.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	at := s.serve(s.loop(), secureTCP, s.spy(nil), s.proxied())
	for _, text := range []string{"", "PROXY UNKNOWN\r\n", "GET /"} {
		for _, leave := range []func(*farEnd){(*farEnd).hangUp, (*farEnd).reset} {
			accepted := at.Stats().Accepted
			peer := s.connect(at.Addr())
			peer.say(text)
			leave(peer)
			s.until("it has gone", func() bool { return at.Stats().Accepted > accepted && at.Stats().Conns == 0 })
		}
		s.on(func() { assert.Equal(s, text == "GET /", logged.Len() > 0, logged.String()) })
	}
}

func (s *scene) prefaceOnADial(m medium) {
	h := s.spy(nil)
	at := s.serve(s.loop(), m, h, s.proxied())
	client := s.spy(nil)
	client.onOpen = func(c *transport.Conn) { assert.NoError(s, writeError(c, []byte("request"))) }
	config := transport.DialConfig{Preface: []byte(proxyLine), TLS: at.client}
	_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(at.Addr()), client, config)
	require.NoError(s, err)
	w := h.next()
	w.awaitInput([]byte("request"))
	assert.Equal(s, "192.0.2.1:1234 192.0.2.2:443", addressesOf(w))
}
