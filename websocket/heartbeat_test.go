package websocket_test

import (
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/websocket"
)

const period = 25 * time.Second

func (p *peer) takePing() (answer []byte) {
	p.t.Helper()
	f := p.next()
	require.Equal(p.t, ws.OpPing, f.Header.OpCode)
	return frame(pong, string(f.Payload))
}

func TestHeartbeatDropsOnlyTheSilent(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		alive, _ := s.open()
		dead, _ := s.open()
		for range 2 {
			s.pass(period)
			alive.send(alive.takePing())
			alive.roundTrip()
		}
		s.pass(2 * time.Second)
		dead.takePing()
		dead.expectClose(websocket.InternalError)
		s.pass(time.Second)
		s.requireClosed(t, websocket.InternalError, websocket.ErrNoHeartbeat)
		alive.roundTrip()
		assert.Empty(t, s.pongs)
		assert.EqualValues(t, 1, s.Stats().Unanswered)
	})
}

func TestHeartbeatGivesASlowReaderTimeToReachThePing(t *testing.T) {
	const periods = 4
	message := noise(periods * 25 * 4 << 10)
	each(t, setup{}, func(t *testing.T, s *scene) {
		slow, toSlow := s.open()
		dead, toDead := s.open()
		require.NoError(t, toSlow.Send(websocket.Binary, []byte(message)))
		require.NoError(t, toDead.Send(websocket.Binary, []byte(message[:200<<10])))
		dead.next()
		looptest.Until(t, "its output no longer pauses it", toDead.Writable)
		for range 1 + periods {
			s.pass(period)
		}
		s.pass(2 * time.Second)
		s.requireClosed(t, websocket.InternalError, websocket.ErrNoHeartbeat)
		assert.Error(t, toDead.Context().Err())

		slow.expect(ws.OpBinary, message)
		slow.send(slow.takePing(), frame(text, "alive"))
		for slow.next().Header.OpCode != ws.OpText { // pings go on while output pauses it
		}
		assert.NoError(t, toSlow.Context().Err())
	})
}

func TestLateAnswerIsNotBlamedForTheNextPing(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		message := noise(99 << 10) // nearly a period's worth, so the verdict follows the next ping
		require.NoError(t, c.Send(websocket.Binary, []byte(message)))
		p.expect(ws.OpBinary, message)
		looptest.Until(t, "its output no longer pauses it", c.Writable)
		s.pass(period)
		s.pass(period)
		p.send(p.takePing())
		p.roundTrip()
		s.pass(period)
		s.pass(time.Second)
		p.takePing()
		p.roundTrip()
	})
}

func TestHeartbeatSparesAPausedConnection(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		p, c := s.open()
		c.Pause()
		for range 4 {
			s.pass(period)
			p.send(p.takePing())
		}
		c.Resume()
		p.roundTrip()
	})
}

func TestHeartbeatReachesMoreConnectionsThanOneTurn(t *testing.T) {
	each(t, setup{}, func(t *testing.T, s *scene) {
		peers := make([]*peer, 300)
		for i := range peers {
			peers[i], _ = s.open()
		}
		s.pass(period)
		for _, p := range peers {
			p.takePing()
		}
	})
}

func TestHeartbeatCanBeOff(t *testing.T) {
	each(t, withOptions(websocket.Options{Heartbeat: -1}), func(t *testing.T, s *scene) {
		p, _ := s.open()
		s.pass(time.Hour)
		p.roundTrip()
	})
}
