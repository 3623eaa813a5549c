package websocket_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

func TestBadMessagesAreRefusedAndTheConnectionStays(t *testing.T) {
	results := make(chan error, 1)
	each(t, setup{onMessage: func(c *websocket.Conn, _ websocket.Kind, message []byte) {
		results <- c.Send(websocket.Text, message[:len(message)-1])
	}}, func(t *testing.T, s *scene) {
		p, c := s.open()
		assert.ErrorContains(t, c.Send(9, nil), "neither Text nor Binary")
		assert.ErrorIs(t, c.Send(websocket.Text, []byte("\xff")), websocket.ErrInvalidText)
		assert.ErrorIs(t, new(websocket.Group).Broadcast(websocket.Text, []byte("\xff")), websocket.ErrInvalidText)
		p.send(frame(text, "é"))
		assert.ErrorIs(t, looptest.Await(t, results), websocket.ErrInvalidText)
		p.roundTrip()
	})
}

func TestWatermarks(t *testing.T) {
	message := noise(16 << 20)
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		require.NoError(t, c.TrySend(websocket.Binary, []byte(message)))
		assert.False(t, c.Writable())
		assert.ErrorIs(t, c.TrySend(websocket.Binary, nil), transport.ErrBackpressure)
		looptest.On(t, s.loop(), func() {
			assert.ErrorIs(t, c.SendWait(context.Background(), websocket.Binary, nil), loop.ErrWouldBlock)
		})
		sent := make(chan error)
		go func() { sent <- c.SendWait(t.Context(), websocket.Text, []byte("next")) }()
		p.expect(ws.OpBinary, message)
		p.expect(ws.OpText, "next")
		assert.NoError(t, looptest.Await(t, sent))
	})
}

func TestPeerThatDoesNotReadIsNotRead(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		require.NoError(t, c.Send(websocket.Binary, make([]byte, 16<<20)))
		p.send(frame(text, "waits"))
		s.pass(0)
		assert.Zero(t, s.Stats().MessagesIn)
		p.next()
		p.expect(ws.OpText, "waits")
	})
}

func TestBroadcastReachesEveryKindOfMemberInOrder(t *testing.T) {
	with := withOptions(websocket.Options{Compression: websocket.CompressStream})
	with.loops = 2
	each(t, with, func(t *testing.T, s *scene) {
		var (
			room    websocket.Group
			inboxes []chan string
		)
		for _, compression := range []websocket.Compression{websocket.CompressNothing, websocket.CompressMessages, websocket.CompressStream} {
			inbox := make(chan string, 100)
			s.dial(into(inbox), websocket.Options{Compression: compression})
			room.Join(looptest.Await(t, s.opened))
			inboxes = append(inboxes, inbox)
		}
		gone, left := s.open()
		room.Join(left)
		room.Leave(left)
		require.Equal(t, 3, room.Len())

		// Messages that refer to a history must stay right between shared ones that do not.
		var want []string
		for i := range 10 {
			shared, own := strings.Repeat(fmt.Sprint("to all ", i), i*i), strings.Repeat("only to you", 3)
			require.NoError(t, room.Broadcast(websocket.Text, []byte(shared)))
			require.NoError(t, room.Each(func(c *websocket.Conn) { assert.NoError(t, c.Send(websocket.Text, []byte(own))) }))
			want = append(want, shared, own)
		}
		for _, inbox := range inboxes {
			for _, message := range want {
				require.Equal(t, message, looptest.Await(t, inbox))
			}
		}
		gone.roundTrip()

		room.Join(left)
		require.NoError(t, gone.Close())
		s.requireClosed(t, websocket.Abnormal, io.ErrUnexpectedEOF)
		assert.Equal(t, 3, room.Len())
	})
}

func TestBroadcastsForABusyLoopAreBoundedAndPrecedeALaterClose(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		var room websocket.Group
		p, c := s.open()
		room.Join(c)
		release := looptest.Block(t, s.loop())
		require.NoError(t, room.Broadcast(websocket.Text, []byte("goodbye")))
		require.NoError(t, c.Close(websocket.Normal, ""))
		release()
		p.expect(ws.OpText, "goodbye")
		p.expectClose(websocket.Normal)

		looptest.Block(t, s.loop())
		message := make([]byte, 16<<20)
		for range 4 {
			require.NoError(t, room.Broadcast(websocket.Binary, message))
		}
		assert.ErrorIs(t, room.Broadcast(websocket.Binary, message), transport.ErrBackpressure)
	})
}

func TestBurstsKeepTheirOrderWithEverythingElseOnTheLoop(t *testing.T) {
	each(t, withOptions(websocket.Options{Compression: websocket.CompressStream}), func(t *testing.T, s *scene) {
		var (
			rooms [2]websocket.Group
			want  []string
		)
		inbox := make(chan string, 1000)
		s.dial(into(inbox), websocket.Options{Compression: websocket.CompressStream})
		compressing := looptest.Await(t, s.opened)
		p, plain := s.open()
		random := rand.New(rand.NewPCG(1, 2))
		looptest.On(t, s.loop(), func() {
			for _, c := range []*websocket.Conn{compressing, plain} {
				rooms[0].Join(c)
				rooms[1].Join(c)
			}
			for i := range 600 {
				message := []byte(strings.Repeat(fmt.Sprint(i, " "), []int{1, 1, 1, 1, 50, 1500}[random.IntN(6)]))
				send := func(c *websocket.Conn) { assert.NoError(t, c.Send(websocket.Text, message)) }
				switch want = append(want, string(message)); random.IntN(12) {
				case 0:
					send(compressing)
					send(plain)
				case 1:
					assert.NoError(t, rooms[i%2].Each(send))
				case 2:
					assert.NoError(t, rooms[1].Broadcast(websocket.Text, message))
				default:
					assert.NoError(t, rooms[0].Broadcast(websocket.Text, message))
				}
			}
			assert.NoError(t, rooms[0].Broadcast(websocket.Text, []byte("goodbye")))
			assert.NoError(t, plain.Close(websocket.Normal, ""))
		})
		for _, message := range append(want, "goodbye") {
			p.expect(ws.OpText, message)
			require.Equal(t, message, looptest.Await(t, inbox))
		}
		p.expectClose(websocket.Normal)
		looptest.On(t, s.loop(), func() { assert.NoError(t, rooms[0].Broadcast(websocket.Text, []byte("alone"))) })
		assert.Equal(t, "alone", looptest.Await(t, inbox))
		p.send(closeFrame(websocket.Normal, ""))
		p.expectEnd()
	})
}

func TestBroadcastIsHeldOnce(t *testing.T) {
	// Half of it compresses, so both forms are large.
	message := []byte(noise(4<<20) + strings.Repeat("a", 4<<20))
	each(t, withOptions(websocket.Options{Compression: websocket.CompressMessages}), func(t *testing.T, s *scene) {
		var room websocket.Group
		for i := range 20 {
			_, c := s.open([]string{"", offerDeflate}[i%2])
			room.Join(c)
		}
		before := looptest.LiveHeap()
		require.NoError(t, room.Broadcast(websocket.Binary, message))
		looptest.Until(t, "all have it queued", func() bool { return s.Stats().MessagesOut == 20 })
		assert.Less(t, looptest.LiveHeap()-before, int64(4*len(message)), "copies would take 15 times its size")
		runtime.KeepAlive(&room)
	})
}

func TestCompressionShrinksWhatIsOnTheWire(t *testing.T) {
	sentence := noise(100)
	each(t, withOptions(websocket.Options{Compression: websocket.CompressStream}), func(t *testing.T, s *scene) {
		size := func(p *peer, message string) int {
			p.send(frame(binary, message))
			return len(p.next().Payload)
		}
		stream, _ := s.open(offerDeflate)
		assert.GreaterOrEqual(t, size(stream, sentence), len(sentence))
		assert.Less(t, size(stream, sentence), len(sentence)/2)

		alone, _ := s.open("Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover\r\n")
		first := size(alone, strings.Repeat(sentence, 10))
		assert.Less(t, first, 3*len(sentence))
		assert.Equal(t, first, size(alone, strings.Repeat(sentence, 10)))
	})
}
