package connrules

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var shutdownRules = []rule{
	{"Server/Shutdown/Drains", (*scene).serverDrains},
	{"Server/Shutdown/HandlerTakesOver", (*scene).drainTakenOver},
	{"Server/Shutdown/AbortsAtTheDeadline", (*scene).serverAborts},
	{"Server/Shutdown/SilentClientDoesNotDelayIt", (*scene).silentClient},
	{"Server/Shutdown/RepliesFromWorkerAndUpstream", (*scene).repliesSurviveShutdown},
	{"Server/Shutdown/RacesArrivals", (*scene).shutdownRacesArrivals},
}

// grace is how long a shutdown waits for a new client's request.
const grace = time.Second

func (s *scene) shutDown(target interface{ Shutdown(context.Context) error }) (wait func() error) {
	ctx := looptest.Context(s)
	return s.background(func() error { return target.Shutdown(ctx) })
}

func (s *scene) serverDrains() {
	s.freeze()
	h := s.spy(nil)
	server := s.listen("unix", h, transport.Options{})
	_, bystander := s.pair("unix", s.spy(echoInput), transport.Options{})
	idle, idlePeer := s.join(server, h)
	busy, busyPeer := s.join(server, h)
	busy.send(rig.Payload(overfull))
	release := busy.Hold()
	s.pass(grace)

	done := s.shutDown(server)
	idlePeer.expectEOF()
	idlePeer.hangUp()
	idle.closesWith(transport.ErrShutdown)
	looptest.Await(s, server.StopAccepting())
	assert.NoFileExists(s, server.Addr().String())
	busyPeer.expect(rig.Payload(overfull))
	busy.staysOpen()
	release()
	busyPeer.expectEOF()
	busyPeer.hangUp()
	require.NoError(s, done())
	busy.closesWith(transport.ErrShutdown)
	looptest.Await(s, server.Done())
	assert.NoError(s, server.Shutdown(rig.EndedContext()))
	bystander.ping()
}

func (s *scene) drainTakenOver() {
	s.freeze()
	h := drainSpy{s.spy(echoInput)}
	server := s.listen("tcp", h, transport.Options{})
	w, peer := s.join(server, h)
	s.pass(grace)
	s.on(func() { assert.NoError(s, server.Shutdown(context.Background())) })
	w.await("drain")
	done := s.shutDown(s.loop())
	peer.ping()
	peer.hangUp()
	require.NoError(s, done())
	assert.Equal(s, []string{"open", "drain", "close"}, w.history())
}

func (s *scene) serverAborts() {
	s.freeze()
	h := drainSpy{s.spy(nil)}
	server := s.listen("tcp", h, transport.Options{})
	w, peer := s.join(server, h)
	s.pass(grace)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := s.background(func() error { return server.Shutdown(ctx) })
	w.await("drain")
	cancel()
	assert.ErrorIs(s, done(), context.Canceled)
	w.closesWith(transport.ErrAborted)
	peer.expectReset()
	looptest.Await(s, server.Done())
}

func (s *scene) silentClient() {
	s.freeze()
	h := s.spy(nil)
	server := s.listen("unix", h, transport.Options{})
	w, peer := s.join(server, h)
	done := s.shutDown(server)
	s.pass(time.Second) // in which a new client may still send its request
	peer.expectEOF()
	s.pass(time.Second)
	require.NoError(s, done())
	w.closesWith(transport.ErrShutdown)
}

func (s *scene) repliesSurviveShutdown() {
	s.freeze()
	g, h := s.group(2), s.spy(nil)
	server := s.listenOn(g, loopbackTCP, h, transport.Config{})
	withWorker, workerPeer := s.join(server, h)
	withUpstream, upstreamPeer := s.join(server, h)
	_, idlePeer := s.join(server, h)
	finishWork, release := s.replyFromPool(withWorker), withUpstream.Hold()
	s.clock.Advance(grace)
	done := s.shutDown(g)
	idlePeer.expectEOF()
	idlePeer.hangUp()

	// The upstream is dialled during the drain, on the loop that will finish first.
	listener := s.netListen("tcp")
	forward := s.spy(func(_ *transport.Conn, data []byte) int {
		defer release()
		return echoInput(withUpstream.Conn, data)
	})
	require.NotSame(s, withWorker.Loop(), withUpstream.Loop())
	_, err := transport.DialWait(looptest.Context(s), withWorker.Loop(), schemeAddress(listener.Addr()), forward, transport.DialConfig{})
	require.NoError(s, err)
	upstream := s.accept(listener)
	finishWork()
	workerPeer.hear("reply")
	workerPeer.expectEOF()
	workerPeer.hangUp()
	withWorker.closesWith(transport.ErrShutdown)

	upstream.say("!")
	upstreamPeer.hear("!")
	for _, peer := range []*farEnd{upstreamPeer, upstream} {
		peer.expectEOF()
		peer.hangUp()
	}
	require.NoError(s, done())
	looptest.Await(s, server.Done())
	_, err = transport.Listen(g, loopbackTCP, h, transport.Config{})
	assert.ErrorIs(s, err, loop.ErrClosed)
}

// shutdownRacesArrivals leaves the counting of opens and closes to the scene.
func (s *scene) shutdownRacesArrivals() {
	for i := range rig.Effort(12, 2) {
		g, h := s.group(2), s.spy(nil)
		server := s.listenOn(g, s.address("unix"), h, transport.Config{})
		var clients sync.WaitGroup
		for range 2 {
			clients.Go(func() {
				for range 100 {
					conn, err := rig.Dial(server.Addr().Network(), server.Addr().String())
					if err != nil {
						return
					}
					assert.NoError(s, conn.Close())
				}
			})
		}
		h.next()
		if i%2 == 0 {
			require.NoError(s, g.Shutdown(looptest.Context(s)))
		} else {
			_ = g.Shutdown(rig.EndedContext()) // it may or may not finish in time
		}
		looptest.Await(s, server.Done())
		clients.Wait()
	}
}
