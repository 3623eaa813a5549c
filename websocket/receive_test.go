package websocket_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

func withOptions(options websocket.Options) setup {
	return setup{Config: websocket.Config{Options: options}}
}

func noise(size int) string {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return string(p)
}

func TestEachViolationClosesWithItsCodeAfterEarlierReplies(t *testing.T) {
	const limit = 1000
	type violation struct {
		stream []byte
		code   websocket.Code
		cause  error
	}
	protocol := func(frames ...[]byte) violation {
		return violation{slices.Concat(frames...), websocket.ProtocolError, websocket.ErrProtocol}
	}
	badText := func(frames ...[]byte) violation {
		return violation{slices.Concat(frames...), websocket.InvalidData, websocket.ErrInvalidText}
	}
	large := func(frames ...[]byte) violation {
		return violation{slices.Concat(frames...), websocket.TooLarge, websocket.ErrTooLarge}
	}
	violations := map[string]violation{
		"no mask":                    protocol([]byte("\x81\x01a")),
		"reserved bit":               protocol(frame(text|0x20, "a")),
		"reserved opcode":            protocol(frame(0x83, "a")),
		"reserved control opcode":    protocol(frame(0x8b, "")),
		"compressed ping":            protocol(frame(ping|deflated, "")),
		"compressed continuation":    protocol(frame(textBegins, "a"), frame(last|deflated, "a")),
		"fragmented ping":            protocol(frame(0x09, "")),
		"long ping":                  protocol(frame(ping, noise(126))),
		"stray continuation":         protocol(frame(last, "a")),
		"message inside a message":   protocol(frame(textBegins, "a"), frame(text, "a")),
		"negative length":            protocol([]byte("\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00mask")),
		"half a close code":          protocol(frame(closing, "a")),
		"reserved close code":        protocol(closeFrame(1005, "")),
		"bad text":                   badText(frame(text, "a\xff")),
		"text ends in a character":   badText(frame(textBegins, "a"), frame(last, "\xc3")),
		"surrogate across fragments": badText(frame(textBegins, "\xed"), frame(more, "\xa0")),
		"bad text in half a frame":   badText(frame(text, "\xc0 and more to come")[:7]),
		"bad compressed text":        badText(frame(text|deflated, compress(t, "a\xff"))),
		"bad reason":                 badText(closeFrame(1000, "\xff")),
		"large message":              large(frame(binary, noise(limit+1))),
		"large header alone":         large([]byte("\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask")),
		"large in fragments":         large(frame(binaryBegins, noise(limit)), frame(more, "a")),
		"large once inflated":        large(frame(binary|deflated, compress(t, strings.Repeat("a", limit+1)))),
		"corrupt compression":        {frame(binary|deflated, "\xff\xff\xff"), websocket.InvalidData, websocket.ErrProtocol},
		"flood of pongs":             {bytes.Repeat(frame(pong, "\x00beat"), 10_001), websocket.PolicyViolation, websocket.ErrFlood},
		"flood of empty fragments":   {append(frame(textBegins, "a"), bytes.Repeat(frame(more, ""), 10_001)...), websocket.PolicyViolation, websocket.ErrFlood},
	}
	each(t, withOptions(websocket.Options{MaxMessage: limit, Compression: websocket.CompressMessages}), func(t *testing.T, s *scene) {
		bystander, _ := s.open()
		for name, v := range violations {
			t.Log(name)
			p, _ := s.open(offerDeflate)
			p.send(frame(text, "before"), v.stream)
			p.expect(ws.OpText, "before")
			reason := p.expectClose(v.code)
			p.expectEnd()
			assert.Equal(t, reason, s.requireClosed(t, v.code, v.cause))
		}
		bystander.send(frame(text|deflated, compress(t, "it was not agreed")))
		bystander.expectClose(websocket.ProtocolError)
		assert.EqualValues(t, len(violations)+1, s.Stats().Violations)
	})
}

func TestMessageOfExactlyTheLimitPasses(t *testing.T) {
	message := noise(1 << 20)
	grown := compress(t, message)
	require.Greater(t, len(grown), len(message))
	each(t, withOptions(websocket.Options{Compression: websocket.CompressMessages}), func(t *testing.T, s *scene) {
		p, _ := s.open(offerDeflate)
		for _, stream := range [][]byte{frame(binary, message), frame(binary|deflated, grown)} {
			p.send(stream)
			p.expect(ws.OpBinary, message)
		}
		p.send(frame(binary, message+"!")[:14])
		p.expectClose(websocket.TooLarge)
	})
}

func TestControlFramesAreAnsweredBetweenFragments(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		p.send(frame(textBegins, "\xf0\x9f"))
		p.roundTrip()
		require.NoError(t, c.Ping([]byte("there?")))
		p.expect(ws.OpPing, "there?")
		p.send(frame(pong, "there?"), frame(more, ""), frame(last, "\x98\x80"))
		p.expect(ws.OpText, "😀")
		assert.Equal(t, "there?", looptest.Await(t, s.pongs))
		assert.Error(t, c.Ping(make([]byte, 126)))
	})
}

func TestPingsAreLimitedByTheSecond(t *testing.T) {
	each(t, withOptions(websocket.Options{MaxControlRate: 3}), func(t *testing.T, s *scene) {
		p, _ := s.open()
		for range 2 {
			s.pass(time.Second)
			for range 3 {
				p.roundTrip()
			}
		}
		p.send(frame(ping, ""))
		p.expectClose(websocket.PolicyViolation)
	})
}

func TestPauseStopsBetweenTwoMessagesOfOneRead(t *testing.T) {
	messages := make(chan string, 2)
	each(t, setup{onMessage: func(c *websocket.Conn, _ websocket.Kind, message []byte) {
		c.Pause()
		messages <- string(message)
	}}, func(t *testing.T, s *scene) {
		p, c := s.open()
		p.send(frame(text, "one"), frame(text, "two"))
		assert.Equal(t, "one", looptest.Await(t, messages))
		s.pass(0)
		assert.Empty(t, messages)
		c.Resume()
		assert.Equal(t, "two", looptest.Await(t, messages))
	})
}

func TestInflatingMakesWayForOtherWork(t *testing.T) {
	const count = 8
	bomb := frame(binary|deflated, compress(t, strings.Repeat("a", 1<<20)))
	rounds := make(chan uint64, count)
	with := withOptions(websocket.Options{Compression: websocket.CompressMessages})
	with.onMessage = func(c *websocket.Conn, _ websocket.Kind, _ []byte) { rounds <- c.Loop().Stats().Rounds }
	each(t, with, func(t *testing.T, s *scene) {
		p, _ := s.open(offerDeflate)
		p.send(bytes.Repeat(bomb, count))
		distinct := map[uint64]bool{}
		for range count {
			distinct[looptest.Await(t, rounds)] = true
		}
		assert.GreaterOrEqual(t, len(distinct), count/2)
	})
}

func TestClaimedLengthTakesNoMemory(t *testing.T) {
	opening := frame(binary, noise(1<<20))[:100]
	each(t, setup{}, func(t *testing.T, s *scene) {
		before := looptest.LiveHeap()
		for range 32 {
			p, _ := s.open()
			p.send(frame(ping, ""), opening)
			p.expect(ws.OpPong, "")
		}
		assert.Less(t, looptest.LiveHeap()-before, int64(8<<20), "32 MiB were claimed")
	})
}

func TestUnfinishedMessagesCountAgainstTheBudget(t *testing.T) {
	const budget = 1 << 20
	with := setup{Config: websocket.Config{MemoryBudget: budget}, listener: transport.Config{MemoryBudget: budget}}
	eachRoute(t, with, func(t *testing.T, s *scene) {
		for range 5 {
			p, _ := s.open()
			_, _ = p.Write(frame(binaryBegins, noise(budget/4))) // it may be the one to go
		}
		s.requireClosed(t, websocket.Abnormal, transport.ErrMemoryBudget)
	})
}

func TestEchoAllocatesNothing(t *testing.T) {
	looptest.NeedUnix(t, "each call on a socket of Windows allocates")
	if race.Enabled {
		t.Skip("the race detector makes pools drop what they are given")
	}
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, _ := s.open()
		const count = 100
		batch := bytes.Repeat(slices.Concat(frame(text, "whole"), frame(binaryBegins, "in "), frame(last, "parts")), count)
		replies := make([]byte, count*(2+len("whole")+2+len("in parts")))
		assert.Less(t, testing.AllocsPerRun(20, func() {
			_, _ = p.Write(batch)
			for got := 0; got < len(replies); {
				n, err := p.reader.Read(replies[got:])
				if got += n; err != nil {
					t.Fatal(err)
				}
			}
		}), count/2.0)
	})
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	oops := func(c *websocket.Conn, kind websocket.Kind, message []byte) {
		echo(c, kind, message)
		panic("oops")
	}
	each(t, setup{onMessage: oops}, func(t *testing.T, s *scene) {
		bystander, _ := s.open()
		p, _ := s.open()
		p.send(frame(textBegins, "a"), frame(last, "b"), frame(text, "never delivered"))
		p.expect(ws.OpText, "ab")
		s.expectPanic(p)
		bystander.roundTrip()
	})
}

func (s *scene) expectPanic(p *peer) {
	s.t.Helper()
	assert.NotContains(s.t, p.expectClose(websocket.InternalError), "oops")
	p.expectEnd()
	closed := looptest.Await(s.t, s.closed)
	assert.Equal(s.t, websocket.InternalError, closed.Code)
	assert.ErrorAs(s.t, closed, new(*loop.PanicError))
}

// A panicker panics in the event that it names.
type panicker struct {
	*recorder
	event string
}

func (p panicker) failIn(event string) {
	if event == p.event {
		panic("oops")
	}
}

func (p panicker) OnOpen(c *websocket.Conn) {
	p.recorder.OnOpen(c)
	p.failIn("open")
}

func (p panicker) OnPong(*websocket.Conn, []byte)      { p.failIn("pong") }
func (p panicker) OnWritability(*websocket.Conn, bool) { p.failIn("writability") }

func TestPanicInAnyCallbackIsAnInternalError(t *testing.T) {
	for event, provoke := range map[string]func(*peer, *websocket.Conn){
		"open": func(*peer, *websocket.Conn) {},
		"pong": func(p *peer, _ *websocket.Conn) { p.send(frame(pong, "")) },
		"writability": func(p *peer, c *websocket.Conn) {
			assert.NoError(p.t, c.Send(websocket.Binary, make([]byte, 16<<20)))
			p.next()
		},
		"each": func(p *peer, c *websocket.Conn) {
			var room websocket.Group
			room.Join(c)
			assert.NoError(p.t, room.Each(func(*websocket.Conn) { panic("oops") }))
		},
	} {
		t.Run(event, func(t *testing.T) {
			wrap := func(r *recorder) websocket.Handler { return panicker{r, event} }
			each(t, setup{wrap: wrap}, func(_ *testing.T, s *scene) {
				p, c := s.open()
				provoke(p, c)
				s.expectPanic(p)
			})
		})
	}
}
