package connrules

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var closeRules = []rule{
	{"Connections/Close/FlushesDespiteUnreadInput", (*scene).closeFlushes},
	{"Connections/Close/FollowsEarlierTasks", (*scene).closeFollowsTasks},
	{"Connections/Close/PeerNeverReads", overBoth((*scene).closeNeverRead)},
	{"Connections/Close/ProgressExtendsTheDeadline", (*scene).closeProgress},
	{"Connections/Close/PeerNeverSendsEOF", (*scene).closeWithoutEOF},
	{"Connections/Close/AbortResets", (*scene).abortResets},
	{"Connections/Close/HalfClose", overBoth((*scene).halfClose)},
	{"Connections/EOF/PeerWritesAndClosesAtOnce", overBoth((*scene).writeAndCloseAtOnce)},
	{"Connections/EOF/OutputIsSentFirst", overBoth((*scene).outputPrecedesClose)},
	{"Connections/EOF/PeerHalfClosesAndWaits", overBoth((*scene).peerHalfCloses)},
	{"Connections/EOF/Hold", (*scene).holdOutlastsEOF},
	{"Connections/EOF/PoolWorkHolds", (*scene).poolOutlastsEOF},
}

const defaultCloseTimeout = 10 * time.Minute

func (s *scene) closeFlushes() {
	s.freeze()
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	w.Pause()
	peer.say("never read")
	data := rig.Payload(rig.HugePayload())
	w.send(data)
	require.NoError(s, w.Close())
	assert.ErrorIs(s, writeError(w.Conn, data[:1]), net.ErrClosed)
	for chunk := range slices.Chunk(data, mib) {
		peer.expect(chunk)
		peer.say("nor this")
	}
	peer.expectEOF()
	s.settle()
	require.False(s, w.Closed(), "it did not await the peer's EOF")
	peer.hangUp()
	w.closesWith(net.ErrClosed)
	assert.Empty(s, w.taken())
}

func (s *scene) closeFollowsTasks() {
	for _, end := range []func(*transport.Conn) error{(*transport.Conn).Close, (*transport.Conn).CloseWrite} {
		w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
		release := looptest.Block(s, s.loop())
		require.NoError(s, s.loop().Execute(func() { assert.NoError(s, writeError(w.Conn, []byte("earlier"))) }))
		require.NoError(s, end(w.Conn))
		require.NoError(s, s.loop().Execute(func() { assert.ErrorIs(s, writeError(w.Conn, []byte("later")), net.ErrClosed) }))
		release()
		peer.hear("earlier")
		peer.expectEOF()
	}
}

func (s *scene) closeNeverRead(network string) {
	s.freeze()
	_, bystander := s.pair(network, s.spy(echoInput), transport.Options{})
	w, _ := s.pair(network, s.spy(nil), transport.Options{})
	require.NoError(s, w.WriteShared(rig.Payload(rig.HugePayload())))
	require.NoError(s, w.Close())
	s.pass(defaultCloseTimeout - time.Second)
	require.False(s, w.Closed())
	bystander.ping()
	// TCP goes on filling the peer's buffer for a moment, which is progress.
	for i := 0; i < 40 && !w.Closed(); i++ {
		s.pass(defaultCloseTimeout / 10)
	}
	w.closesWith(os.ErrDeadlineExceeded)
}

// readSlowly takes data in steps, with a wait before each.
func (s *scene) readSlowly(peer *farEnd, data []byte, wait time.Duration) {
	s.Helper()
	for chunk := range slices.Chunk(data, 100*kib) {
		s.pass(wait)
		peer.expect(chunk)
	}
}

func (s *scene) closeProgress() {
	rig.UnixSockets.Need(s)
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	w.send(rig.Payload(overfull))
	require.NoError(s, w.Close())
	s.readSlowly(peer, rig.Payload(overfull), defaultCloseTimeout-time.Second)
	peer.expectEOF()
	peer.hangUp()
	w.closesWith(net.ErrClosed)
}

func (s *scene) closeWithoutEOF() {
	s.freeze()
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	require.NoError(s, w.Close())
	peer.expectEOF()
	s.pass(900 * time.Millisecond)
	require.False(s, w.Closed())
	peer.say("input is no progress")
	s.pass(100 * time.Millisecond)
	w.closesWith(net.ErrClosed)
}

func (s *scene) abortResets() {
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	require.NoError(s, w.WriteShared(rig.Payload(rig.HugePayload())))
	require.NoError(s, w.SendFile(s.tempFile(rig.Payload(mib)), 0, mib))
	peer.expect(rig.Payload(1))
	w.Abort()
	assert.ErrorIs(s, writeError(w.Conn, nil), net.ErrClosed)
	w.closesWith(transport.ErrAborted)
	assert.Zero(s, w.Unsent())
	peer.expectReset()
}

func (s *scene) halfClose(network string) {
	w, peer := s.pair(network, s.spy(nil), transport.Options{})
	w.send(rig.Payload(overfull))
	require.NoError(s, w.CloseWrite())
	peer.expect(rig.Payload(overfull))
	peer.expectEOF()
	peer.say("reply")
	w.awaitInput([]byte("reply"))
	peer.finish()
	w.closesWith(io.EOF)
}

func (s *scene) writeAndCloseAtOnce(network string) {
	h := eofSpy{s.spy(nil)}
	server := s.listen(network, h, transport.Options{})
	for i := range rig.Effort(60, 12) {
		data := rig.Payload([]int{1, 100, 4 * kib, 5 * kib, 20 * kib, 60 * kib}[i%6])
		w, peer := s.join(server, h)
		release := func() {}
		if i%4 == 0 {
			release = looptest.Block(s, s.loop()) // so that both are waiting together
		}
		require.NoError(s, peer.write(data))
		peer.hangUp()
		release()
		w.await("eof")
		w.awaitInput(data)
		require.NoError(s, w.Close())
		w.closesWith(net.ErrClosed)
		require.Equal(s, []string{"open", "eof", "close"}, w.history())
	}
}

func (s *scene) outputPrecedesClose(network string) {
	rig.WritesOutlastFIN.Need(s)
	options := transport.Options{KeepReading: true, Socket: transport.SocketOptions{SendBuffer: 128 * kib}}
	w, peer := s.pair(network, s.spy(nil), options)
	w.send(rig.Payload(2 * mib))
	peer.finish()
	w.staysOpen()
	peer.expect(rig.Payload(2 * mib))
	peer.expectEOF()
	w.closesWith(io.EOF)
}

func (s *scene) peerHalfCloses(network string) {
	w, peer := s.pair(network, eofSpy{s.spy(nil)}, transport.Options{})
	peer.say("request")
	peer.finish()
	w.await("eof")
	s.rests()
	w.send(rig.Payload(2 * mib))
	require.NoError(s, w.Close())
	peer.expect(rig.Payload(2 * mib))
	peer.expectEOF()
	w.closesWith(net.ErrClosed)
	assert.Equal(s, 1, w.count("eof"))
}

func (s *scene) holdOutlastsEOF() {
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	first, second := w.Hold(), w.Hold()
	peer.finish()
	s.rests()
	first()
	first()
	w.staysOpen()
	w.say("reply")
	second()
	peer.hear("reply")
	peer.expectEOF()
	w.closesWith(io.EOF)
}

// replyFromPool has a worker answer w with "reply" once finish is called.
func (s *scene) replyFromPool(w *watched) (finish func()) {
	pool := s.pool(1)
	working, finish := context.WithCancel(context.Background())
	s.Cleanup(finish)
	require.NoError(s, loop.Submit(pool, w.Conn, func() ([]byte, error) {
		<-working.Done()
		return []byte("reply"), nil
	}, func(reply []byte, _ error) { assert.NoError(s, writeError(w.Conn, reply)) }))
	return finish
}

func (s *scene) poolOutlastsEOF() {
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	finish := s.replyFromPool(w)
	peer.finish()
	w.staysOpen()
	finish()
	peer.hear("reply")
	peer.expectEOF()
}
