package connrules

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var drainRules = slices.Concat(
	across("Connections/Shutdown/QueuedClientsAreServed", (*scene).queuedClientsAreServed, plainTCP, plainUnix),
	across("Connections/Shutdown/NewClientGetsASecond", (*scene).newClientGetsASecond, everyMedium...),
	[]rule{
		{"Connections/Shutdown/RequestsThatAPauseLeftUnread", (*scene).requestsBehindAPause},
		{"Connections/Shutdown/OldSilentClientGetsNone", (*scene).oldClientGetsNone},
		{"Connections/Shutdown/HalfARequestGetsASecond", (*scene).halfARequestGetsASecond},
		{"Connections/Shutdown/GoodbyeAndThenTheDefaultClose", (*scene).goodbyeThenDefaultClose},
		{"Connections/Shutdown/TimerKeepsStartingPoolWork", (*scene).timerStartsPoolWork},
		{"Connections/Shutdown/TimerKeepsDialling", (*scene).timerKeepsDialling},
		{"Connections/Shutdown/FreesThePort", (*scene).shutdownFreesPort},
	},
)

func (s *scene) queuedClientsAreServed(m medium) {
	s.freeze()
	at := s.serve(s.loop(), m, s.spy(echoInput), transport.Config{})
	var peers []*farEnd
	release := looptest.Block(s, s.loop())
	for range 100 {
		peer := s.connect(at.Addr())
		peer.say("request")
		peers = append(peers, peer)
	}
	done := s.shutDown(s.loop())
	s.until("the loop is draining", func() bool { return s.loop().State() != loop.Running })
	release()
	for _, peer := range peers {
		peer.hear("request")
		peer.expectEOF()
		peer.hangUp()
	}
	require.NoError(s, done())
}

func (s *scene) newClientGetsASecond(m medium) {
	s.freeze()
	at := s.serve(s.loop(), m, s.spy(echoInput), transport.Config{})
	peer := s.connect(at.Addr())
	s.until("the client is accepted", func() bool { return at.Stats().Conns == 1 })
	done := s.shutDown(at)
	looptest.Await(s, at.StopAccepting())
	s.rests()
	s.pass(900 * time.Millisecond)
	peer = at.greet(peer)
	peer.ping()
	peer.expectEOF()
	peer.hangUp()
	require.NoError(s, done())
}

func (s *scene) requestsBehindAPause() {
	s.freeze()
	h := s.spy(echoInput)
	server := s.listen("unix", h, transport.Options{})
	w, peer := s.join(server, h)
	peer.ping()
	resume, release := w.Suspend(), w.Hold()
	s.settle()
	peer.say("unread")
	done := s.shutDown(server)
	s.until("the connection is draining", w.Closing)
	s.pass(time.Minute)
	s.on(func() {
		resume()
		release()
	})
	peer.hear("unread")
	peer.expectEOF()
	peer.hangUp()
	require.NoError(s, done())
}

func (s *scene) oldClientGetsNone() {
	s.freeze()
	h := s.spy(nil)
	server := s.listen("unix", h, transport.Options{})
	_, peer := s.join(server, h)
	s.pass(time.Second)
	done := s.shutDown(server)
	peer.expectEOF()
	peer.hangUp()
	require.NoError(s, done())
}

func (s *scene) halfARequestGetsASecond() {
	s.freeze()
	h := s.spy(func(c *transport.Conn, data []byte) int { return echoInput(c, data[:takeLine(c, data)]) })
	server := s.listen("unix", h, transport.Options{})
	_, prompt := s.join(server, h)
	_, stalled := s.join(server, h)
	s.pass(time.Minute)
	for _, peer := range []*farEnd{prompt, stalled} {
		peer.say("first\nsec")
		peer.hear("first\n")
	}
	done := s.shutDown(server)
	looptest.Await(s, server.StopAccepting())
	s.rests()
	prompt.say("ond\n")
	prompt.hear("second\n")
	prompt.expectEOF()
	prompt.hangUp()
	s.pass(time.Second)
	stalled.expectEOF()
	stalled.hangUp()
	require.NoError(s, done())
}

// A leaveTaker says goodbye at a shutdown, and leaves the rest to the default.
type leaveTaker struct{ *spy }

func (h leaveTaker) OnDrain(c *transport.Conn) {
	h.of(c).say("goodbye")
	c.CloseWhenDone()
}

func (s *scene) goodbyeThenDefaultClose() {
	w, peer := s.pair("tcp", leaveTaker{s.spy(echoInput)}, transport.Options{})
	peer.ping()
	finish := s.replyFromPool(w)
	done := s.shutDown(s.loop())
	peer.hear("goodbye")
	finish()
	peer.hear("reply")
	peer.expectEOF()
	peer.hangUp()
	require.NoError(s, done())
	w.closesWith(transport.ErrShutdown)
}

// overlap is how long each job lasts that a timer starts at every tick.
const overlap = 20 * sceneTick

// shutsDownDespite calls start at every tick, whether or not it succeeds.
func (s *scene) shutsDownDespite(start func() error) {
	var started atomic.Int32
	_, err := s.loop().ScheduleWithFixedDelay(0, sceneTick, func() {
		if start() == nil {
			started.Add(1)
		}
	})
	require.NoError(s, err)
	s.until("jobs overlap", func() bool { return started.Load() > 2 })
	require.NoError(s, s.shutDown(s.loop())())
}

func (s *scene) timerStartsPoolWork() {
	l, pool := s.loop(), s.pool(64)
	s.shutsDownDespite(func() error {
		return loop.Submit(pool, l, func() (time.Time, error) { return <-time.After(overlap), nil }, func(time.Time, error) {})
	})
}

func (s *scene) timerKeepsDialling() {
	l, h, silent := s.loop(), s.spy(nil), s.silentPort(loopbackHost(1, 0)).String()
	s.shutsDownDespite(func() error {
		return transport.Dial(context.Background(), l, silent, h, transport.DialConfig{Timeout: overlap}, func(*transport.Conn, error) {})
	})
}

func (s *scene) shutdownFreesPort() {
	address := loopbackTCP
	if rig.LoopbackRange.Present() {
		address = "tcp://127.0.0.78:0" // where no other program's tests can take the port meanwhile
	}
	for range rig.Effort(20, 4) {
		g := s.group(1)
		server := s.listenOn(g, address, s.spy(nil), transport.Config{})
		looptest.On(s, g.Next(), func() {})
		require.NoError(s, s.shutDown(g)())
		address = schemeAddress(server.Addr())
	}
}
