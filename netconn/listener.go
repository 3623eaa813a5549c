package netconn

import (
	"cmp"
	"fmt"
	"net"
	"sync"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// Config configures a listener. The zero value works.
type Config struct {
	// Config is that of the server underneath, which always has KeepReading.
	transport.Config
	// Backlog bounds the connections that wait for Accept; others are reset as they
	// arrive. The default is 4,096.
	Backlog int
}

// A Listener is a net.Listener whose connections live on loops.
type Listener struct {
	server *transport.Server
	queue  chan *Conn

	mu     sync.Mutex // keeps a connection from joining the queue after Close has emptied it
	closed chan struct{}
}

var _ net.Listener = (*Listener)(nil)

// Listen listens on a TCP or Unix address, written as for transport.Listen.
func Listen(loops loop.Set, address string, config Config) (*Listener, error) {
	if config.Backlog < 0 {
		return nil, fmt.Errorf("netconn: Backlog is negative (%d)", config.Backlog)
	}
	l := &Listener{queue: make(chan *Conn, cmp.Or(config.Backlog, 4096)), closed: make(chan struct{})}
	// Two peers that each write in one goroutine and read in another would otherwise
	// stop each other.
	config.KeepReading = true
	var err error
	if l.server, err = transport.Listen(loops, address, events{opened: l.enqueue}, config.Config); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Listener) enqueue(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isDone(l.closed) || len(l.queue) == cap(l.queue) {
		c.raw.Abort()
	} else {
		l.queue <- c
	}
}

// Accept waits for the next connection, a [*Conn]. It fails with net.ErrClosed after
// Close, or once the server has shut down. It is goroutine-safe.
func (l *Listener) Accept() (net.Conn, error) {
	if c := l.poll(); c != nil {
		return c, nil
	}
	if loop.OnAnyLoop() && !isDone(l.closed) {
		return nil, l.opError("accept", loop.ErrWouldBlock)
	}
	select {
	case c := <-l.queue:
		return c, nil
	case <-l.closed:
	case <-l.server.Done():
	}
	return nil, l.opError("accept", net.ErrClosed)
}

func (l *Listener) poll() *Conn {
	select {
	case c := <-l.queue:
		return c
	default:
		return nil
	}
}

// Close stops listening and resets the connections that wait for Accept. Those
// already accepted stay open. The address is free on return, except on a loop's
// goroutine, where it does not wait. It is goroutine-safe.
func (l *Listener) Close() error {
	l.mu.Lock()
	if isDone(l.closed) {
		l.mu.Unlock()
		return l.opError("close", net.ErrClosed)
	}
	close(l.closed)
	l.mu.Unlock()
	for c := l.poll(); c != nil; c = l.poll() {
		c.raw.Abort()
	}
	if stopped := l.server.StopAccepting(); !loop.OnAnyLoop() {
		<-stopped
	}
	return nil
}

// Addr returns the listening address, with the real port. It is goroutine-safe.
func (l *Listener) Addr() net.Addr { return l.server.Addr() }

// Server returns the server underneath, for its Stats. It is goroutine-safe.
func (l *Listener) Server() *transport.Server { return l.server }

func (l *Listener) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: l.Addr().Network(), Addr: l.Addr(), Err: err}
}

func isDone(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
