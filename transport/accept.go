package transport

import (
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

const (
	// maxArrivals bounds the connections that are accepted and not yet on a loop. Others
	// wait in the kernel.
	maxArrivals = 1024
	// maxLastClients bounds the emptying of an accept queue that clients keep filling.
	maxLastClients = 1 << 16
	// rescueInterval is how often a server looks for a loop that is not taking its arrivals.
	rescueInterval = 50 * time.Millisecond
)

// An acceptor is the listening part of a Server. Each listener has a goroutine, so that
// accepting depends on no loop's health.
type acceptor struct {
	listeners  []backend.Listener
	socketFile atomic.Pointer[fs.FileInfo] // to remove, if it is still there
	unbound    chan struct{}
	rescuing   atomic.Bool

	gate     sync.Mutex
	changed  sync.Cond
	arrivals int
	pauses   int
	stopped  loopio.Stage
}

func (s *Server) start() {
	s.changed.L, s.unbound = &s.gate, make(chan struct{})
	s.live.Store(1)
	for _, shard := range s.shards {
		shard.join()
	}
	var accepting sync.WaitGroup
	for _, listener := range s.listeners {
		accepting.Go(func() { s.accept(listener) })
	}
	go func() {
		accepting.Wait()
		s.removeFile()
		close(s.unbound)
		s.leave()
		for _, shard := range s.shards {
			shard.part()
		}
	}()
}

func (s *Server) accept(listener backend.Listener) {
	defer listener.Close()
	failing := false
	for left := maxLastClients; left > 0; {
		mayAccept, stopped := s.awaitTurn()
		if !mayAccept {
			return
		}
		if stopped {
			left--
		}
		stream, err := listener.Accept()
		switch {
		case err == nil:
			s.admit(stream)
		case stopped || errors.Is(err, net.ErrClosed):
			return
		default:
			// Out of descriptors, trying again at once would spin.
			if !failing {
				s.logger().Warn("cannot accept connections, will keep trying", "address", s.Addr().String(), "error", err)
			}
			time.Sleep(retryDelay)
		}
		failing = err != nil
	}
}

func (s *Server) logger() *slog.Logger { return loopio.Of(s.loops.Loops()[0]).Logger() }

// awaitTurn waits while the server should leave clients in the kernel's queue.
func (a *acceptor) awaitTurn() (mayAccept, stopped bool) {
	a.gate.Lock()
	defer a.gate.Unlock()
	for {
		stopped = a.stopped != 0
		if a.stopped == loopio.StageAbort || stopped && a.pauses > 0 {
			return false, true
		}
		if a.pauses == 0 && a.arrivals < maxArrivals {
			return true, stopped
		}
		a.changed.Wait()
	}
}

func (a *acceptor) change(fn func()) {
	a.gate.Lock()
	fn()
	a.gate.Unlock()
	a.changed.Broadcast()
}

// PauseAccepting leaves new clients in the kernel's queue until resume is called, except one
// for each listener that is already waiting. A server that stops during a pause leaves them
// there too. Both are goroutine-safe, and a second resume does nothing.
func (s *Server) PauseAccepting() (resume func()) {
	s.change(func() { s.pauses++ })
	return sync.OnceFunc(func() { s.change(func() { s.pauses-- }) })
}

// StopAccepting takes the clients that are queued, closes the listener, and leaves the
// connections as they are. It never waits: the channel is closed once the address is free. It
// can be called again, and is goroutine-safe.
func (s *Server) StopAccepting() <-chan struct{} {
	s.stopAccepting(loopio.StageDrain)
	return s.unbound
}

func (a *acceptor) stopAccepting(stage loopio.Stage) {
	a.change(func() { a.stopped = max(a.stopped, stage) })
	for _, listener := range a.listeners {
		listener.Drain()
	}
}

// Listener returns another handle on the listening socket, for a successor to Serve. The
// caller closes it. A Unix socket's file then stays in place at the shutdown. With ReusePort it
// is the first of the sockets. It is goroutine-safe.
func (s *Server) Listener() (net.Listener, error) {
	listener, err := s.listeners[0].Copy()
	if err == nil {
		s.socketFile.Store(nil)
	}
	return listener, err
}

// removeFile spares a file that a successor has put in its place.
func (s *Server) removeFile() {
	if file := s.socketFile.Load(); file != nil {
		if now, err := os.Lstat(s.Addr().String()); err == nil && os.SameFile(now, *file) {
			_ = os.Remove(s.Addr().String()) // the next Listen replaces a stale file
		}
	}
}

// admit counts a new connection in, and sends it to a loop.
func (s *Server) admit(stream backend.Stream) {
	target := s.shards[s.loops.Next()]
	if limit := int64(s.config.MaxConns); s.conns.Add(1) > limit && limit > 0 {
		s.conns.Add(-1)
		s.refused.Add(1)
		target.home.io.Network().Close(stream.FD)
		return
	}
	s.accepted.Add(1)
	s.live.Add(1)
	s.change(func() { s.arrivals++ })
	target.deliver(stream)
	s.scheduleRescue()
}

func (s *Server) scheduleRescue() {
	if len(s.shards) > 1 && !s.rescuing.Load() && !s.rescuing.Swap(true) {
		time.AfterFunc(rescueInterval, s.rescue)
	}
}

// rescue moves on the connections that were sent to a loop just as it got stuck.
func (s *Server) rescue() {
	s.rescuing.Store(false)
	for l, shard := range s.shards {
		stranded, waiting := shard.takeStranded()
		for _, stream := range stranded {
			s.otherThan(l).deliver(stream)
			shard.home.io.Release()
		}
		if waiting {
			s.scheduleRescue()
		}
	}
}

// otherThan asks the group first, which may not know yet that the loop is stuck.
func (s *Server) otherThan(stuck *loop.Loop) *shard {
	next := s.loops.Next()
	for l := range s.shards { // in random order
		if next == stuck {
			next = l
		}
	}
	return s.shards[next]
}
