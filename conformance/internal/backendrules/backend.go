package backendrules

import (
	"bytes"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
)

// backendRules are the contract of package backend, with no loop on top.
var backendRules = []rule{
	{"Backend/Wait", bare(checkBareWait)},
	{"Backend/Wake", bare(checkBareWake)},
	{"Backend/Receive", bareOnStreams(checkBareReceive)},
	{"Backend/Failure", bare(checkBareFailure)},
	{"Backend/HasInput", bareOnStreams(checkBareHasInput)},
	{"Backend/Send", bareOnStreams(checkBareSend)},
	{"Backend/FullSocket", bareOnStreams(checkBareFullSocket)},
	{"Backend/FullSocketAfterFIN", bare(checkBareFullAfterFIN)},
	{"Backend/DeadPeer", bare(checkBareDeadPeer)},
	{"Backend/Cancel", bareOnStreams(checkBareCancel)},
	{"Backend/Release", bareOnStreams(checkBareRelease)},
	{"Backend/Close", bareOnStreams(checkBareClose)},
	{"Backend/Fairness", bare(checkBareFairness)},
}

func checkBareWait(t *testing.T, b *bareBackend) {
	outcome, err := b.Wait(0)
	require.NoError(t, err)
	assert.Equal(t, backend.Nothing, outcome)

	for _, timeout := range []time.Duration{1, 100 * time.Microsecond, 2 * time.Millisecond} {
		var start time.Time
		outcome = backend.Woken
		for signals := 0; outcome == backend.Woken && signals < 100; signals++ {
			start = time.Now()
			outcome, err = b.Wait(timeout)
			require.NoError(t, err)
		}
		assert.Equal(t, backend.TimedOut, outcome)
		assert.GreaterOrEqual(t, time.Since(start), timeout)
	}

	s, peer := b.pair("tcp")
	b.Start(backend.Receive, s)
	rig.WriteAndClose(peer, []byte("x"))
	looptest.Until(t, "a poll finds the input", func() bool {
		outcome, _ = b.Wait(0)
		return outcome == backend.Ready
	})
	outcome, err = b.Wait(looptest.Patience)
	require.NoError(t, err)
	assert.Equal(t, backend.Ready, outcome, "it does not block while events are undelivered")
}

func checkBareWake(t *testing.T, b *bareBackend) {
	for i := range 100 {
		woke := make(chan struct{})
		go func() {
			b.Wake()
			close(woke)
		}()
		if i%2 == 0 {
			<-woke // a wake that comes early is kept for the next wait
		}
		outcome, err := b.Wait(looptest.Patience)
		<-woke
		require.NoError(t, err)
		require.Equal(t, backend.Woken, outcome)
		b.turn(0) // a signal may have come before the wake
	}
	outcome, err := b.Wait(0)
	require.NoError(t, err)
	assert.Equal(t, backend.Nothing, outcome, "each wake is used up")
}

func checkBareReceive(t *testing.T, b *bareBackend, network string) {
	for _, size := range []int{0, 1, 4 << 10, 1 << 20} {
		s, peer := b.pair(network)
		b.Start(backend.Receive, s)
		b.requireSilence()
		want := rig.SeededBytes(size)
		rig.WriteAndClose(peer, want)
		got, last := b.untilLast()
		assert.True(t, bytes.Equal(want, got), "%d bytes in, %d out", size, len(got))
		assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Receive}, last)
		b.requireSilence()
	}
}

func checkBareFailure(t *testing.T, b *bareBackend) {
	rig.Resets.Need(t)
	s, peer := b.pair("tcp")
	b.Start(backend.Receive, s)
	require.NoError(t, peer.(interface{ SetLinger(int) error }).SetLinger(0))
	require.NoError(t, peer.Close())
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Receive, Err: syscall.ECONNRESET}, b.next())

	invalid := backend.Socket{FD: -1, Slot: s.Slot + 1}
	b.Start(backend.Receive, invalid)
	assert.Equal(t, backend.Event{Slot: invalid.Slot, Op: backend.Receive, Err: syscall.EBADF}, b.next())
}

func checkBareHasInput(t *testing.T, b *bareBackend, network string) {
	s, peer := b.pair(network)
	hasInput := func() bool { return b.HasInput(s) }
	b.Start(backend.Receive, s)
	b.requireSilence()
	assert.False(t, hasInput())

	rig.PeerWrites(t, peer, "x")
	looptest.Until(t, "the input is in the socket", hasInput)
	looptest.Until(t, "a poll finds the input", func() bool {
		outcome, _ := b.Wait(0)
		return outcome == backend.Ready
	})
	assert.True(t, hasInput(), "it is gathered, but not delivered")
	assert.Equal(t, "x", string(b.next().Data))
	assert.False(t, hasInput())

	b.Cancel(backend.Receive, s)
	_, err := b.Wait(0)
	require.NoError(t, err)
	assert.False(t, hasInput(), "a cancel is not input")
	assert.Equal(t, syscall.ECANCELED, b.next().Err)
	b.Start(backend.Receive, s)

	require.NoError(t, peer.Close())
	looptest.Until(t, "the end counts as input", hasInput)
}

func checkBareSend(t *testing.T, b *bareBackend, network string) {
	s, peer := b.pair(network)
	b.Start(backend.Receive, s)
	rig.PeerWrites(t, peer, "input that Flush must not deliver")
	for _, count := range []int{1, 2, backend.MaxParts} {
		want := rig.SeededBytes(3 * count)
		event := b.send(s, slices.Collect(slices.Chunk(want, 3))...)
		require.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Send, N: len(want)}, event)
		require.True(t, string(want) == rig.PeerReads(t, peer, len(want)), "%d parts arrived out of order", count)
	}
}

func checkBareFullSocket(t *testing.T, b *bareBackend, network string) {
	s, peer := b.pair(network)
	sent := b.fill(s)
	b.Start(backend.Writable, s)
	rig.PeerReads(t, peer, sent)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Writable}, b.next())
	assert.Equal(t, 1, b.send(s, []byte("!")).N)
	assert.Equal(t, "!", rig.PeerReads(t, peer, 1), "the counts were exact")
}

// A Unix socket, since TCP's room can grow by itself as acknowledgements come.
func checkBareFullAfterFIN(t *testing.T, b *bareBackend) {
	rig.UnixSockets.Need(t)
	s, peer := b.pair("unix")
	require.NoError(t, peer.(interface{ CloseWrite() error }).CloseWrite())
	sent := b.fill(s)
	b.Start(backend.Writable, s)
	b.requireSilence()
	b.requireSilence()
	b.Cancel(backend.Writable, s)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Writable, Err: syscall.ECANCELED}, b.next())

	b.Start(backend.Writable, s)
	b.requireSilence()
	b.requireSilence()
	rig.PeerReads(t, peer, sent)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Writable}, b.next())
	b.requireSilence()
}

func checkBareDeadPeer(t *testing.T, b *bareBackend) {
	rig.UnixSockets.Need(t)
	s, peer := b.pair("unix")
	require.NoError(t, peer.Close())
	b.Start(backend.Writable, s)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Writable}, b.next())
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Send, Err: syscall.EPIPE}, b.send(s, []byte("x")))
}

func checkBareCancel(t *testing.T, b *bareBackend, network string) {
	s, peer := b.pair(network)
	b.Cancel(backend.Receive, s)
	b.requireSilence()

	b.Start(backend.Receive, s)
	b.Cancel(backend.Receive, s)
	b.Cancel(backend.Receive, s)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Receive, Err: syscall.ECANCELED}, b.next())
	b.requireSilence()

	checkNoByteLost(t, b, s, peer, func() { b.Cancel(backend.Receive, s) })
}

func checkBareClose(t *testing.T, b *bareBackend, network string) {
	s, peer := b.pair(network)
	checkNoByteLost(t, b, s, peer, func() {
		require.NoError(t, b.Close(b.keep))
		require.True(t, slices.ContainsFunc(b.events, func(e backend.Event) bool { return !e.More }), "Close delivers the last event")
		replacement, err := b.factory()
		require.NoError(t, err)
		b.Backend = replacement
	})
}

// checkNoByteLost cuts a receive short again and again, with input in flight.
func checkNoByteLost(t *testing.T, b *bareBackend, s backend.Socket, peer net.Conn, cut func()) {
	want := rig.SeededBytes(rig.Effort(16, 4) * 5000)
	var got []byte
	for chunk := range slices.Chunk(want, 5000) {
		b.Start(backend.Receive, s)
		_, err := peer.Write(chunk)
		require.NoError(t, err)
		_, err = b.Wait(0)
		require.NoError(t, err)
		cut()
		data, last := b.untilLast()
		require.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Receive, Err: syscall.ECANCELED}, last)
		got = append(got, data...)
	}
	require.NoError(t, peer.Close())
	b.Start(backend.Receive, s)
	data, _ := b.untilLast()
	assert.True(t, bytes.Equal(want, append(got, data...)), "bytes were lost or repeated")
}

func checkBareRelease(t *testing.T, b *bareBackend, network string) {
	for range 3 { // each takes over the slot, and usually the descriptor's number
		stream, peer := rig.RawPair(t, b.Network(), network)
		s := backend.Socket{FD: stream.FD, Unix: stream.Local.IsUnix()}
		b.Start(backend.Receive, s)
		b.requireSilence()
		rig.PeerWrites(t, peer, "x")
		assert.Equal(t, "x", string(b.next().Data))
		b.Cancel(backend.Receive, s)
		b.untilLast()
		b.Release(s)
		b.requireSilence()
		_, err := peer.Read(make([]byte, 1))
		assert.Equal(t, io.EOF, err)
	}
}

func checkBareFairness(t *testing.T, b *bareBackend) {
	const flooders = 3
	var floods []net.Conn
	for range flooders {
		s, peer := b.pair("tcp")
		b.Start(backend.Receive, s)
		floods = append(floods, peer)
	}
	quiet, peer := b.pair("tcp")
	b.Start(backend.Receive, quiet)
	chunk := make([]byte, 128<<10)
	for turn := range 32 {
		for _, flood := range floods { // they never run dry
			_, _ = rig.WriteNow(flood, chunk)
		}
		if turn == 4 {
			rig.PeerWrites(t, peer, "x")
		}
		b.events = nil
		rig.Recheck(b.Backend)
		if b.turn(looptest.Patience); slices.ContainsFunc(b.events, func(e backend.Event) bool { return e.Slot == quiet.Slot }) {
			return
		}
	}
	t.Error("three floods starved a fourth socket")
}
