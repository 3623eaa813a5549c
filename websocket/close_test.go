package websocket_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

func TestCloseAwaitsTheAnswerAndDeliversNoMore(t *testing.T) {
	messages := make(chan string, 1)
	each(t, setup{onMessage: into(messages)}, func(t *testing.T, s *scene) {
		p, c := s.open()
		c.Pause()
		require.Error(t, c.Close(websocket.Abnormal, ""))
		require.NoError(t, c.Send(websocket.Text, []byte("first")))
		require.NoError(t, c.Close(4001, strings.Repeat("é", 100)))
		assert.ErrorIs(t, c.Send(websocket.Text, nil), net.ErrClosed)
		p.expect(ws.OpText, "first")
		assert.Equal(t, strings.Repeat("é", 61), p.expectClose(4001))
		p.send(frame(text, "unwanted"), closeFrame(websocket.Normal, ""))
		p.expectEnd()
		s.requireClosed(t, 4001, net.ErrClosed)
		assert.Empty(t, messages)
		assert.ErrorIs(t, c.Close(websocket.Normal, ""), net.ErrClosed)
	})
}

func TestCloseAfterIgnoresTraffic(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		late, c := s.open()
		loggedIn, other := s.open()
		require.Error(t, c.CloseAfter(time.Second, websocket.Abnormal, ""))
		require.NoError(t, c.CloseAfter(time.Second, 4000, "replaced"))
		require.NoError(t, c.CloseAfter(5*time.Second, websocket.PolicyViolation, "log in"))
		require.NoError(t, other.CloseAfter(time.Second, 4000, "cancelled"))
		require.NoError(t, other.CloseAfter(0, 0, ""))
		looptest.On(t, s.loop(), func() {}) // which follows those calls
		for range 4 {
			s.pass(time.Second)
			late.roundTrip()
		}
		s.pass(time.Second)
		assert.Equal(t, "log in", late.expectClose(websocket.PolicyViolation))
		late.send(closeFrame(websocket.Normal, ""))
		late.expectEnd()
		s.requireClosed(t, websocket.PolicyViolation, os.ErrDeadlineExceeded)
		assert.ErrorIs(t, c.CloseAfter(time.Second, 4000, ""), net.ErrClosed)
		loggedIn.roundTrip()

		require.NoError(t, other.CloseAfter(-time.Second, 4001, "expired"))
		looptest.On(t, s.loop(), func() {})
		s.pass(0)
		loggedIn.expectClose(4001)
	})
}

func TestUnansweredCloseEndsWithoutLosingOutput(t *testing.T) {
	message := noise(8 << 20)
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		looptest.On(t, s.loop(), func() {
			assert.NoError(t, c.Send(websocket.Binary, []byte(message)))
			assert.NoError(t, c.Close(websocket.Normal, ""))
		})
		s.pass(0) // the deadline is set at the next flush
		s.pass(5 * time.Second)
		p.expect(ws.OpBinary, message)
		p.expectClose(websocket.Normal)
		p.expectEnd()
		s.requireClosed(t, websocket.Normal, net.ErrClosed)
	})
}

func TestNothingFollowsTheCloseFrame(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		var senders sync.WaitGroup
		accepted := make([]int, 3)
		for i := range accepted {
			senders.Go(func() {
				for c.SendWait(t.Context(), websocket.Binary, []byte{byte(i), byte(accepted[i])}) == nil {
					accepted[i]++
				}
			})
		}
		received := make([]int, len(accepted))
		for n, f := 0, p.next(); f.Header.OpCode != ws.OpClose; n, f = n+1, p.next() {
			if n == 100 {
				p.send(closeFrame(websocket.Normal, ""))
			}
			require.Equal(t, byte(received[f.Payload[0]]), f.Payload[1])
			received[f.Payload[0]]++
		}
		p.expectEnd()
		senders.Wait()
		assert.Equal(t, accepted, received)
	})
}

func TestEndsWithoutACode(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, _ := s.open()
		p.send(frame(closing, ""))
		p.expect(ws.OpClose, "")
		p.expectEnd()
		s.requireClosed(t, websocket.NoCode, io.EOF)

		p, _ = s.open()
		p.send(frame(text, "cut off")[:8])
		require.NoError(t, p.Close())
		s.requireClosed(t, websocket.Abnormal, io.ErrUnexpectedEOF)

		_, c := s.open()
		c.Abort()
		s.requireClosed(t, websocket.Abnormal, transport.ErrAborted)
	})
}

func TestPeersCloseWaitsForHolds(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		release := c.Hold()
		p.send(frame(ping, ""), closeFrame(websocket.Normal, ""))
		require.NoError(t, p.Conn.(*net.TCPConn).CloseWrite())
		p.expect(ws.OpPong, "")
		s.pass(time.Second)
		require.NoError(t, c.Send(websocket.Text, []byte("reply")))
		release()
		p.expect(ws.OpText, "reply")
		p.expectClose(websocket.Normal)
		p.expectEnd()
	})
}

func TestShutdownSendsGoingAwayAfterPendingReplies(t *testing.T) {
	pool, err := loop.NewPool(loop.PoolConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Shutdown(context.Background())) })
	working, proceed := make(chan struct{}), make(chan struct{})
	// The second request waits behind a pause, with no hold of its own yet.
	offload := func(c *websocket.Conn, kind websocket.Kind, message []byte) {
		reply := []byte(strings.ToUpper(string(message)))
		c.Pause()
		assert.NoError(t, loop.Submit(pool, c, func() ([]byte, error) {
			working <- struct{}{}
			<-proceed
			return reply, nil
		}, func(reply []byte, _ error) {
			assert.NoError(t, c.Send(kind, reply))
			c.Resume()
		}))
	}
	for name, shutdown := range map[string]func(*scene, context.Context) error{
		"server": func(s *scene, ctx context.Context) error { return s.Shutdown(ctx) },
		"loops":  func(s *scene, ctx context.Context) error { return s.group.Shutdown(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			eachRoute(t, setup{onMessage: offload}, func(t *testing.T, s *scene) {
				busy, _ := s.open()
				idle, _ := s.open()
				busy.send(frame(text, "one"), frame(text, "two"))
				looptest.Await(t, working)
				finished := make(chan error)
				go func() { finished <- shutdown(s, looptest.Context(t)) }()
				idle.expectClose(websocket.GoingAway)
				proceed <- struct{}{}
				looptest.Await(t, working)
				proceed <- struct{}{}
				busy.expect(ws.OpText, "ONE")
				busy.expect(ws.OpText, "TWO")
				busy.expectClose(websocket.GoingAway)
				for _, p := range []*peer{idle, busy} {
					p.send(closeFrame(websocket.GoingAway, ""))
					p.expectEnd()
					s.requireClosed(t, websocket.GoingAway, transport.ErrShutdown)
				}
				assert.NoError(t, looptest.Await(t, finished))
			})
		})
	}
}

func TestShutdownDeliversWhatWasOnItsWayAndRefusesNewcomers(t *testing.T) {
	messages := make(chan string, 1)
	each(t, setup{onMessage: into(messages)}, func(t *testing.T, s *scene) {
		p, _ := s.open()
		ctx, cancel := context.WithCancel(t.Context())
		finished := make(chan error)
		go func() { finished <- s.Shutdown(ctx) }()
		p.expectClose(websocket.GoingAway)
		p.send(frame(text, "crossed"))
		assert.Equal(t, "crossed", looptest.Await(t, messages))

		late := s.connect()
		late.send([]byte(request + "\r\n"))
		assert.Equal(t, http.StatusServiceUnavailable, late.response().StatusCode)

		cancel()
		assert.ErrorIs(t, looptest.Await(t, finished), context.Canceled)
		s.requireClosed(t, websocket.Abnormal, transport.ErrAborted)
		assert.NoError(t, s.Shutdown(looptest.Context(t)))
	})
}

func TestIdleTimeoutSaysGoingAway(t *testing.T) {
	each(t, setup{listener: transport.Config{Options: transport.Options{IdleTimeout: 10 * time.Second}}}, func(t *testing.T, s *scene) {
		p, _ := s.open()
		s.pass(0)
		s.pass(10 * time.Second)
		p.expectClose(websocket.GoingAway)
		p.expectEnd()
		s.requireClosed(t, websocket.GoingAway, os.ErrDeadlineExceeded)
	})
}
