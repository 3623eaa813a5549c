package connrules

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var lingerRules = slices.Concat(
	across("Connections/Close/GivingUpAfterFINIsPlain", (*scene).givingUpIsPlain, plainTCP, secureTCP),
	across("Connections/Close/EndsSoonOnceAcknowledged", (*scene).endsOnceAcknowledged, everyMedium...),
	across("Connections/Close/EndsSoonAfterALateAcknowledgement", (*scene).endsAfterLateAcknowledgement, plainTCP, plainUnix),
	across("Connections/Close/DiscardsLittleOnceAcknowledged", (*scene).discardsLittle, everyMedium...),
	across("Connections/Close/PeerUploadsBeforeItReads", (*scene).uploadPrecedesReading, plainTCP, secureTCP),
	across("Connections/Close/HalfClosedPeerDoesNotRead", (*scene).halfClosedAndStalled, plainTCP, plainUnix),
	[]rule{{"Connections/Close/PanicInAnOrderedResult", (*scene).panicInOrderedResult}},
)

// inKernelOnly fits the send buffer of roomySender, but not a TCP peer's window.
const inKernelOnly = 256 * kib

var roomySender = transport.SocketOptions{SendBuffer: inKernelOnly}

// closeBehind writes data and closes, and waits until the kernel has all of it.
func (w *watched) closeBehind(data []byte) {
	w.s.Helper()
	w.send(data)
	require.NoError(w.s, w.Close())
	w.s.until("the kernel has the output", func() bool { return w.Unsent() == 0 })
	w.s.rests()
}

func (s *scene) givingUpIsPlain(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{CloseTimeout: 10 * time.Second, Socket: roomySender})
	w.closeBehind(rig.Payload(inKernelOnly))
	if rig.SendQueue.Present() {
		require.NotZero(s, w.inKernel())
	}
	w.passUntilClosed(time.Minute)
	peer.expect(rig.Payload(inKernelOnly))
	peer.expectEOF()
}

func (s *scene) endsOnceAcknowledged(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{})
	w.closeBehind([]byte("bye"))
	peer.hear("bye")
	peer.expectEOF()
	w.awaitAcknowledgement()
	w.passUntilClosed(2 * time.Second)
	w.closesWith(net.ErrClosed)
}

func (s *scene) endsAfterLateAcknowledgement(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{Socket: roomySender})
	w.closeBehind(rig.Payload(inKernelOnly))
	for range 8 {
		s.pass(10 * time.Second)
	}
	peer.expect(rig.Payload(inKernelOnly))
	peer.expectEOF()
	w.awaitAcknowledgement()
	w.passUntilClosed(2 * time.Second)
	w.closesWith(net.ErrClosed)
}

func (s *scene) discardsLittle(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{Socket: transport.SocketOptions{ReceiveBuffer: 64 * kib}})
	require.NoError(s, peer.socket().halfCloser.(interface{ SetWriteBuffer(int) error }).SetWriteBuffer(64*kib))
	w.closeBehind(nil)
	peer.expectEOF()
	w.awaitAcknowledgement()
	assert.Less(s, peer.socket().offer(rig.Payload(8*mib)), 2*mib, "the close goes on taking input")
	w.passUntilClosed(2 * time.Second)
	w.closesWith(net.ErrClosed)
}

func (s *scene) uploadPrecedesReading(m medium) {
	rig.SendQueue.Need(s)
	s.freeze()
	w, peer := s.pairOver(m, s.spy(nil), transport.Options{Socket: roomySender})
	w.closeBehind(rig.Payload(inKernelOnly))
	for range 8 {
		require.NoError(s, peer.write(rig.Payload(mib)))
		s.pass(time.Second)
	}
	peer.expect(rig.Payload(inKernelOnly))
	peer.expectEOF()
}

func (s *scene) halfClosedAndStalled(m medium) {
	s.freeze()
	w, peer := s.pairOver(m, eofSpy{s.spy(nil)}, transport.Options{})
	peer.finish()
	w.await("eof")
	require.NoError(s, w.WriteShared(rig.Payload(rig.HugePayload())))
	s.rests()
	w.passUntilClosed(time.Hour)
	w.closesWith(os.ErrDeadlineExceeded)
}

func (s *scene) pool(workers int) *loop.Pool {
	pool, err := loop.NewPool(loop.PoolConfig{Workers: workers})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, pool.Shutdown(context.Background())) })
	return pool
}

func (s *scene) panicInOrderedResult() {
	s.config.OnPanic = func(*loop.PanicError) {}
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	pool, ordered := s.pool(3), loop.InOrder(w.Conn)
	s.on(func() {
		for _, reply := range []string{"first", "second", "third"} {
			assert.NoError(s, loop.Submit(pool, ordered, func() (string, error) { return reply, nil }, func(reply string, _ error) {
				if reply == "second" {
					panic("in done")
				}
				_ = writeError(w.Conn, []byte(reply)) // the third must fail
			}))
		}
	})
	got, err := io.ReadAll(peer)
	assert.NotContains(s, string(got), "third")
	assert.ErrorIs(s, err, syscall.ECONNRESET)
	looptest.Await(s, w.ended)
	assert.ErrorAs(s, w.cause, new(*loop.PanicError))
}
