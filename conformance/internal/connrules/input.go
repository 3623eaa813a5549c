package connrules

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var inputRules = []rule{
	{"Connections/Input/UnconsumedIsKept", overBoth((*scene).unconsumedIsKept)},
	{"Connections/Input/PauseBetweenFrames", overBoth((*scene).pauseBetweenFrames)},
	{"Connections/Input/PauseWithoutConsuming", (*scene).pauseWithoutConsuming},
	{"Connections/Input/KeptInputPrecedesEOF", overBoth((*scene).keptPrecedesEOF)},
	{"Connections/Input/PauseStopsReading", (*scene).pauseStopsReading},
	{"Connections/Input/TogglingPauseUnderLoad", overBoth((*scene).togglePause)},
	{"Connections/Input/ImpossibleCountCloses", (*scene).impossibleCount},
	{"Connections/Input/PoisonedInRaceBuilds", (*scene).inputIsPoisoned},
}

func (s *scene) unconsumedIsKept(network string) {
	w, peer := s.pair(network, s.spy(takeLine), transport.Options{})
	peer.say("one\ntwo\nth")
	w.awaitInput([]byte("one\ntwo\n"))
	s.on(func() { assert.Equal(s, 2, w.Unconsumed()) })
	long := strings.Repeat("e", 600*kib) + "\n" // more than any receive buffer
	peer.say("re" + long)
	w.awaitInput([]byte("one\ntwo\nthre" + long))
	s.settle()
	assert.Zero(s, s.blocks.Load(), "an idle connection holds a buffer")
}

func takeLineAndPause(c *transport.Conn, data []byte) int {
	c.Pause()
	return takeLine(c, data)
}

func (s *scene) pauseBetweenFrames(network string) {
	w, peer := s.pair(network, s.spy(takeLineAndPause), transport.Options{})
	peer.say("one\ntwo\n")
	w.awaitInput([]byte("one\n"))
	s.rests()
	w.awaitInput([]byte("one\n"))
	w.Resume()
	w.awaitInput([]byte("one\ntwo\n"))
}

func (s *scene) pauseWithoutConsuming() {
	for _, resumesAtOnce := range []bool{false, true} {
		refused := make(chan struct{}, 1)
		first := true
		w, peer := s.pair("unix", s.spy(func(c *transport.Conn, data []byte) int {
			if !first {
				return len(data)
			}
			first = false
			if c.Pause(); resumesAtOnce {
				c.Resume() // as a quick worker would
			}
			refused <- struct{}{}
			return 0
		}), transport.Options{})
		peer.say("later")
		looptest.Await(s, refused)
		if !resumesAtOnce {
			s.settle()
			w.Resume()
		}
		w.awaitInput([]byte("later"))
	}
}

func (s *scene) keptPrecedesEOF(network string) {
	w, peer := s.pair(network, eofSpy{s.spy(takeLineAndPause)}, transport.Options{})
	release := looptest.Block(s, s.loop())
	peer.say("one\ntwo\n")
	peer.finish()
	release()
	for _, taken := range []string{"one\n", "one\ntwo\n"} {
		w.awaitInput([]byte(taken))
		s.settle()
		require.Zero(s, w.count("eof"), "EOF came during a pause")
		w.Resume()
	}
	w.await("eof")
}

func (s *scene) pauseStopsReading() {
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	w.Pause()
	sent := peer.fill()
	s.rests()
	assert.Empty(s, w.taken())
	w.Resume()
	w.awaitInput(rig.Payload(sent))
}

func (s *scene) togglePause(network string) {
	const frame = 1000
	data, calls := rig.Payload(rig.Effort(2000, 300)*frame), 0
	w, peer := s.pair(network, s.spy(func(c *transport.Conn, data []byte) int {
		if len(data) < frame {
			return 0
		}
		if calls++; calls%7 == 0 {
			c.Pause()
			go c.Resume()
		}
		return echoInput(c, data[:frame])
	}), transport.Options{})
	var done atomic.Bool
	defer done.Store(true)
	toggled := s.background(func() (err error) {
		for !done.Load() && err == nil {
			w.Pause()
			_, err = loop.Call(context.Background(), w.Loop(), func() (bool, error) { return true, nil })
			w.Resume()
			runtime.Gosched()
			_, _ = loop.Call(context.Background(), w.Loop(), func() (bool, error) { return true, nil }) // the next turn reports a failure
		}
		return err
	})
	peer.echoes(data)
	done.Store(true)
	require.NoError(s, toggled())
}

func (s *scene) impossibleCount() {
	for _, count := range []int{-1, 2} {
		w, peer := s.pair("unix", s.spy(func(*transport.Conn, []byte) int { return count }), transport.Options{})
		peer.say("x")
		looptest.Await(s, w.ended)
		assert.ErrorContains(s, w.cause, "OnData consumed")
	}
}

func (s *scene) inputIsPoisoned() {
	if !race.Enabled {
		s.Skip("it needs -race")
	}
	var retained []byte
	w, peer := s.pair("unix", s.spy(func(_ *transport.Conn, data []byte) int {
		retained = data
		return len(data)
	}), transport.Options{})
	peer.say("secret")
	s.until("the input arrives", func() bool { return len(w.taken()) > 0 })
	s.on(func() { assert.NotEqual(s, "secret", string(retained)) })
}
