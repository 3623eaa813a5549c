package connrules

import (
	"io"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/transport"
)

var honestPeerRules = slices.Concat(
	across("Connections/HonestPeers/SlowReader", slowReaderAfter(func(*watched, *farEnd) {}), everyMedium...),
	across("Connections/HonestPeers/SlowReaderOfAClose", slowReaderAfter(func(w *watched, _ *farEnd) {
		require.NoError(w.s, w.Close())
	}), everyMedium...),
	across("Connections/HonestPeers/SlowReaderThatHasFinished", slowReaderAfter(func(_ *watched, peer *farEnd) {
		rig.WritesOutlastFIN.Need(peer.s)
		peer.finish()
	}), plainTCP, secureUnix),
	across("Connections/HonestPeers/PauseUnderAHold", (*scene).pauseUnderHold, plainTCP, plainUnix),
	across("Connections/HonestPeers/SharedBroadcast", (*scene).sharedBroadcast, plainTCP, secureUnix),
	across("Connections/HonestPeers/CopiedBroadcast", (*scene).copiedBroadcast, plainUnix, secureUnix),
)

// slowestRate is in bytes a second.
const slowestRate = 4 * kib

// readAtSlowestRate takes data as the slowest peer does that no default may cut off.
func (s *scene) readAtSlowestRate(peer *farEnd, data []byte) {
	s.Helper()
	const step = 16
	for chunk := range slices.Chunk(data, step*slowestRate) {
		s.pass(step * time.Second)
		peer.expect(chunk)
	}
}

func slowReaderAfter(move func(*watched, *farEnd)) func(*scene, medium) {
	return func(s *scene, m medium) {
		s.freeze()
		w, peer := s.pairOver(m, s.spy(nil), transport.Options{})
		data := rig.Payload(rig.Effort(8*mib, mib))
		w.send(data)
		move(w, peer)
		s.readAtSlowestRate(peer, data)
		_ = w.Close() // the move may have closed it
		peer.expectEOF()
	}
}

func (s *scene) pauseUnderHold(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{})
	release := w.Hold()
	peer.finish()
	s.rests()
	w.send(rig.Payload(8 * mib))
	for range 8 {
		s.pass(15 * time.Second)
	}
	peer.expect(rig.Payload(8 * mib))
	release()
	peer.expectEOF()
	w.closesWith(io.EOF)
}

// broadcast writes to all clients in one task, and has each of them read it.
func (s *scene) broadcast(m medium, budget int64, clients int, message []byte, write func(*transport.Conn, []byte) error) {
	h := s.spy(nil)
	at := s.serve(s.loop(), m, h, transport.Config{MemoryBudget: budget})
	conns, peers := make([]*watched, clients), make([]*farEnd, clients)
	for i := range clients {
		peers[i] = at.visit()
		conns[i] = h.next()
	}
	s.on(func() {
		for _, w := range conns {
			_ = write(w.Conn, message) // a failure shows at the peer
		}
	})
	for _, peer := range peers {
		peer.expect(message)
	}
}

func (s *scene) sharedBroadcast(m medium) {
	s.broadcast(m, 12*mib, rig.Effort(40, 16), rig.Payload(mib), (*transport.Conn).WriteShared)
	s.broadcast(m, mib, rig.Effort(200, 40), rig.Payload(64*kib), (*transport.Conn).WriteShared)
}

// The copies pass the budget, but no peer has been offered its own yet.
func (s *scene) copiedBroadcast(m medium) {
	s.broadcast(m, mib, 40, rig.Payload(64*kib), writeError)
}
