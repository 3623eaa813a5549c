package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/optional"
	"github.com/fairloop/fairloop/loop"
)

const (
	// maxEarlyInput is how much a handshake may have unread before reading stops.
	maxEarlyInput = 32 << 10
	// crowdedPatience is how long a handshake may wait on its peer while others wait
	// for its place, so that stalled peers cannot keep everyone out.
	crowdedPatience = time.Second
)

var (
	errHandshakeTimeout = fmt.Errorf("transport: TLS handshake timeout: %w", os.ErrDeadlineExceeded)
	errHandshakeCrowded = fmt.Errorf("transport: TLS handshake stalled while others were waiting: %w", os.ErrDeadlineExceeded)
)

// A handshake runs on a goroutine, since crypto/tls cannot suspend one and its
// mathematics would hold the loop.
type handshake struct {
	gate        *handshakeGate // nil for a client
	deadline    time.Duration
	started     bool
	established bool // set on the loop, once the goroutine is done

	// Guarded by conn.mu.
	early        buffer.Input
	earlyEOF     bool
	arrived      sync.Cond
	waiting      bool
	waitingSince time.Duration
	cancel       context.CancelFunc
}

func (c *Conn) newSession() *tlsSession {
	t := &tlsSession{conn: c}
	t.arrived.L = &c.mu
	t.deadline = later(c.home.loop.Now(), c.home.options.HandshakeTimeout)
	c.needExtras().tls = t
	c.touch()
	return t
}

// acceptTLS prepares a server's handshake, which starts with the client's first bytes.
func (c *Conn) acceptTLS(config *tls.Config, gate *handshakeGate) {
	t := c.newSession()
	t.tls, t.gate = tls.Server((*tlsPipe)(t), config), gate
}

func (c *Conn) connectTLS(config *tls.Config) {
	t := c.newSession()
	t.tls, t.started = tls.Client((*tlsPipe)(t), config), true
	go t.shakeHands()
}

// feed passes input to the handshake.
func (t *tlsSession) feed(data []byte) {
	t.conn.mu.Lock()
	t.early.Append(data)
	t.waiting = false
	t.arrived.Signal()
	t.conn.mu.Unlock()
	if !t.started {
		t.started = true
		t.gate.run(t.shakeHands)
	}
	t.conn.touch()
}

// feedEOF tells the handshake that the peer has finished.
func (t *tlsSession) feedEOF() {
	if !t.started {
		t.conn.beginClose(io.EOF)
		return
	}
	t.conn.mu.Lock()
	t.earlyEOF = true
	t.arrived.Signal()
	t.conn.mu.Unlock()
}

// congested reports whether reading should wait for the handshake.
func (t *tlsSession) congested() bool {
	if t.established {
		return false
	}
	t.conn.mu.Lock()
	defer t.conn.mu.Unlock()
	return t.early.Len() > maxEarlyInput
}

// awaitInput is the handshake's read.
func (t *tlsSession) awaitInput(into []byte) (int, error) {
	c := t.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for t.early.Len() == 0 {
		if c.is(closed) {
			return 0, net.ErrClosed
		}
		if t.earlyEOF {
			return 0, io.ErrUnexpectedEOF
		}
		t.waiting, t.waitingSince = true, c.home.loop.Now()
		t.arrived.Wait()
	}
	if t.early.Len() > maxEarlyInput {
		c.touch()
	}
	n := copy(into, t.early.Bytes())
	t.early.Consume(n)
	return n, nil
}

func (t *tlsSession) shakeHands() {
	c := t.conn
	var err error
	defer func() {
		// The configuration's callbacks are the user's code.
		if value := recover(); value != nil {
			panicked := &loop.PanicError{Value: value, Stack: debug.Stack()}
			c.home.io.Logger().Error("recovered a panic in a TLS handshake", "panic", value, "stack", string(panicked.Stack))
			err = panicked
		}
		c.control(func() { t.handshakeEnded(err) })
	}()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c.mu.Lock()
	t.cancel = cancel
	c.mu.Unlock()
	if !c.is(failed | closed) {
		err = t.tls.HandshakeContext(ctx)
	}
}

func (t *tlsSession) handshakeEnded(err error) {
	c := t.conn
	if c.is(failed | closed) {
		return
	}
	if err != nil {
		t.abandon(fmt.Errorf("transport: TLS handshake: %w", err))
		if t.gate == nil {
			c.steps |= peerFinished // a dial reports its failure without waiting
		}
		return
	}
	t.established, t.cancel = true, nil
	c.open()
	// crypto/tls may hold records that came with the handshake, even if early is empty.
	t.received(append([]byte{}, t.early.Bytes()...))
	t.early.Consume(t.early.Len())
}

// endHandshake stops the goroutine, if there is one. The caller holds conn.mu.
func (t *tlsSession) endHandshake() {
	if !t.established {
		t.early.Consume(t.early.Len())
	}
	if t.arrived.Signal(); t.cancel != nil {
		t.cancel()
	}
}

func (t *tlsSession) checkTime(now time.Duration) {
	c := t.conn
	c.mu.Lock()
	stalled := t.waiting && now-t.waitingSince >= crowdedPatience
	c.mu.Unlock()
	if now >= t.deadline {
		c.fail(errHandshakeTimeout)
	} else if stalled && t.gate != nil && t.gate.crowded() {
		c.fail(errHandshakeCrowded)
	}
}

func (c *Conn) reportHandshakeError(cause error) {
	if h, ok := optional.Find[HandshakeErrorHandler](c.home.handler); ok {
		c.call(func() { h.OnHandshakeError(c, cause) })
	} else if !errors.Is(cause, io.EOF) && !errors.Is(cause, net.ErrClosed) { // a port check, or our own shutdown
		c.home.io.Logger().Info("a TLS handshake failed", "peer", c.RemoteAddr().String(), "error", cause)
	}
}

// A handshakeGate runs a bounded number of handshakes at a time, in order.
type handshakeGate struct {
	mu             sync.Mutex
	limit, running int
	waiting        fifo.Queue[func()]
}

func (g *handshakeGate) run(handshake func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting.Push(handshake); g.running < g.limit {
		g.running++
		go g.work(g.waiting.Pop())
	}
}

func (g *handshakeGate) work(handshake func()) {
	for handshake != nil {
		handshake()
		g.mu.Lock()
		if handshake = nil; g.waiting.Len() > 0 {
			handshake = g.waiting.Pop()
		} else {
			g.running--
		}
		g.mu.Unlock()
	}
}

func (g *handshakeGate) crowded() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting.Len() > 0
}
