package netconn

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// requestGrace is how long a drain gives a client to send its request.
const requestGrace = time.Second

// Config configures a listener. The zero value works.
type Config struct {
	// Config is that of the server underneath.
	transport.Config
	// Backlog is how many connections may wait for Accept before others are left in the
	// kernel's queue. The default is 128.
	Backlog int
}

// A Listener is a net.Listener whose connections live on loops.
type Listener struct {
	server  *transport.Server
	family  family
	backlog int

	mu         sync.Mutex
	changed    sync.Cond
	queue      fifo.Queue[*Conn]
	resume     func() // not nil while the server is paused
	lastAccept time.Time
	draining   bool
	closed     bool // by Close
	ended      bool // the server has shut down
}

var _ net.Listener = (*Listener)(nil)

// Listen listens on a TCP or Unix address, written as for transport.Listen.
func Listen(loops loop.Set, address string, config Config) (*Listener, error) {
	network := "tcp"
	if scheme, _, found := strings.Cut(address, "://"); found {
		network = strings.ToLower(strings.TrimSpace(scheme))
	}
	return newListener(network, config, func(h transport.Handler) (*transport.Server, error) {
		return transport.Listen(loops, address, h, config.Config)
	})
}

// Serve is Listen for a TCP or Unix listener of package net that is already open, such as an
// inherited one. It takes over the socket and closes listener, also on failure.
func Serve(loops loop.Set, listener net.Listener, config Config) (*Listener, error) {
	l, err := newListener(listener.Addr().Network(), config, func(h transport.Handler) (*transport.Server, error) {
		return transport.Serve(loops, listener, h, config.Config)
	})
	if err != nil {
		_ = listener.Close() // only a refused configuration leaves it open
	}
	return l, err
}

func newListener(network string, config Config, start func(transport.Handler) (*transport.Server, error)) (_ *Listener, err error) {
	if config.Backlog < 0 {
		return nil, fmt.Errorf("netconn: Backlog is negative (%d)", config.Backlog)
	}
	l := &Listener{family: family{network: network}, backlog: cmp.Or(config.Backlog, 128)}
	l.changed.L = &l.mu
	l.mu.Lock() // a client may come before start returns
	defer l.mu.Unlock()
	if l.server, err = start(events{&l.family, l.enqueue}); err != nil {
		return nil, err
	}
	go func() {
		<-l.server.Done()
		l.change(func() { l.ended = !l.draining })
	}()
	return l, nil
}

// change runs fn under the lock, pauses or resumes the server to suit, and has Accept look again.
func (l *Listener) change(fn func()) {
	l.mu.Lock()
	fn()
	l.regulate()
	l.mu.Unlock()
	l.changed.Broadcast()
}

// regulate also pauses a closed listener, which leaves its clients to any other process that
// has the socket.
func (l *Listener) regulate() {
	switch full := l.closed || l.queue.Len() >= l.backlog && !l.draining; {
	case full && l.resume == nil:
		l.resume = l.server.PauseAccepting()
	case !full && l.resume != nil:
		l.resume()
		l.resume = nil
	}
}

func (l *Listener) enqueue(c *Conn) {
	closed := false
	l.change(func() {
		if closed = l.closed; !closed {
			l.queue.Push(c)
		}
	})
	if closed {
		c.discard()
	}
}

// discard resets a connection that nobody will accept. An HTTPServer closes its own.
func (c *Conn) discard() {
	if c.http == nil {
		c.resetsOnClose.Store(true)
		_ = c.Close() // it has had no user to close it before
	}
}

// Accept waits for the next connection, a [*Conn]. It fails with net.ErrClosed after
// Close, or once the server has shut down. It is goroutine-safe.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.accept()
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (l *Listener) accept() (*Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.queue.Len() == 0 {
		switch {
		case l.closed || l.ended:
			return nil, l.opError("accept", net.ErrClosed)
		case loop.OnAnyLoop():
			return nil, l.opError("accept", loop.ErrWouldBlock)
		}
		l.changed.Wait()
	}
	c := l.queue.Pop()
	if l.regulate(); l.draining && (c.http == nil || !c.http.slept) {
		l.lastAccept = time.Now()
	}
	return c, nil
}

// Drain stops listening without turning anyone away, as a restart needs. Accept goes on to
// return the clients that had connected, and then waits for Close. Drain returns once those have
// had a second to send a request, or every connection has closed, or with the error of ctx.
//
// It is goroutine-safe, and on any loop's goroutine returns [loop.ErrWouldBlock].
func (l *Listener) Drain(ctx context.Context) error {
	if loop.OnAnyLoop() {
		return loop.ErrWouldBlock
	}
	l.change(func() { l.draining, l.lastAccept = true, time.Now() })
	select {
	case <-l.server.StopAccepting():
	case <-ctx.Done():
	}
	for done := l.server.Done(); ctx.Err() == nil; {
		l.mu.Lock()
		queued, left := l.queue.Len(), time.Until(l.lastAccept.Add(requestGrace))
		l.mu.Unlock()
		if queued > 0 {
			left = requestGrace / 10
		} else if left <= 0 || done == nil {
			return nil
		}
		select {
		case <-time.After(left):
		case <-done:
			done = nil
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Close stops listening and resets the connections that wait for Accept. Those
// already accepted stay open. The address is free on return, except on a loop's
// goroutine, where it does not wait. It is goroutine-safe.
func (l *Listener) Close() (err error) {
	var queued fifo.Queue[*Conn]
	l.change(func() {
		if l.closed {
			err = l.opError("close", net.ErrClosed)
		}
		l.closed, queued, l.queue = true, l.queue, queued
	})
	for queued.Len() > 0 {
		queued.Pop().discard()
	}
	if stopped := l.server.StopAccepting(); !loop.OnAnyLoop() {
		<-stopped
	}
	return err
}

// Addr returns the listening address, with the real port. It is goroutine-safe.
func (l *Listener) Addr() net.Addr { return l.server.Addr() }

// Server returns the server underneath, for its Stats, and for its Listener to pass to a
// successor. It is goroutine-safe.
func (l *Listener) Server() *transport.Server { return l.server }

func (l *Listener) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: l.family.network, Addr: l.Addr(), Err: err}
}
