package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/loop"
)

// maxEarlyInput is how much a handshake may have unread before reading stops.
const maxEarlyInput = 32 << 10

var errHandshakeExited = errors.New("a callback called runtime.Goexit")

// A handshake runs on a goroutine, since crypto/tls cannot suspend one and its
// mathematics would hold the loop.
type handshake struct {
	places  *places // or nil, for no bound
	ctx     context.Context
	cancel  context.CancelFunc
	timeout *loop.Timeout
	done    func() // or nil

	role            TLSRole
	started, failed bool   // the loop's
	leave           func() // the goroutine's, while it has a place

	// Guarded by Conn.mu.
	early                  buffer.Input
	earlyEOF               bool
	taken                  int // by crypto/tls, which keeps all of it until it has a whole message
	arrived                sync.Cond
	queued                 bool // for a place
	queuedSince, queuedFor time.Duration
}

func newHandshake(c *Conn, role TLSRole, done func()) *handshake {
	h := &handshake{role: role, done: done}
	h.timeout = c.limitHandshake("TLS handshake", func() time.Duration { return h.takeQueueTime(c) })
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if h.arrived.L = &c.mu; c.home.shard != nil {
		h.places = c.home.shard.server.handshakes
	}
	return h
}

// feedHandshake passes input on. A server starts with its client's first bytes.
func (t *tlsLayer) feedHandshake(data []byte) {
	c, h := t.conn, t.handshake
	if h.failed {
		return
	}
	if len(data) > 0 {
		c.mu.Lock()
		h.early.Append(data)
		h.arrived.Signal()
		c.unlockAndCharge()
		c.touch()
	}
	if !h.started && (len(data) > 0 || h.role == TLSClient) {
		h.started = true
		go t.shakeHands()
	}
}

func (t *tlsLayer) feedHandshakeEOF() {
	c, h := t.conn, t.handshake
	if !h.started {
		t.abandon(io.EOF)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h.earlyEOF = true
	h.arrived.Signal()
}

func (h *handshake) congested(c *Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !h.failed && h.early.Len() > maxEarlyInput
}

// held counts what crypto/tls has taken twice, since its buffers grow by doubling.
func (h *handshake) held() int { return h.early.Held() + 2*h.taken }

// read waits for input, and holds no place meanwhile.
func (h *handshake) read(c *Conn, into []byte) (n int, err error) {
	c.mu.Lock()
	for h.early.Len() == 0 && !h.earlyEOF {
		h.leavePlace()
		h.arrived.Wait()
	}
	if h.early.Len() > maxEarlyInput {
		c.touch()
	}
	n = copy(into, h.early.Bytes())
	h.early.Consume(n)
	h.taken += n
	if c.unlockAndCharge(); n == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	return n, h.takePlace(c)
}

func (h *handshake) takePlace(c *Conn) error {
	if h.places == nil || h.leave != nil {
		return nil
	}
	if h.leave = h.places.take(h.ctx, func(queued bool) { h.noteQueued(c, queued) }); h.leave == nil {
		return net.ErrClosed
	}
	return nil
}

func (h *handshake) noteQueued(c *Conn, queued bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.countQueueTime(c)
	h.queued = queued
}

// takeQueueTime returns how long it has waited for a place since the last call.
func (h *handshake) takeQueueTime(c *Conn) (waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h.countQueueTime(c)
	waited, h.queuedFor = h.queuedFor, 0
	return waited
}

func (h *handshake) countQueueTime(c *Conn) {
	now := c.home.loop.Now()
	if h.queued {
		h.queuedFor += now - h.queuedSince
	}
	h.queuedSince = now
}

func (h *handshake) leavePlace() {
	if h.leave != nil {
		h.leave()
		h.leave = nil
	}
}

func (t *tlsLayer) shakeHands() {
	c, h := t.conn, t.handshake
	err := errHandshakeExited
	defer func() {
		// The configuration's callbacks are the user's code.
		if value := recover(); value != nil {
			panicked := &loop.PanicError{Value: value, Stack: debug.Stack()}
			c.home.io.Logger().Error("recovered a panic in a TLS handshake", "panic", value, "stack", string(panicked.Stack))
			err = panicked
		}
		h.leavePlace()
		c.step(func() { t.handshakeEnded(err) })
	}()
	if refused := h.takePlace(c); refused != nil {
		err = refused
		return
	}
	err = t.tls.HandshakeContext(h.ctx)
}

func (t *tlsLayer) handshakeEnded(err error) {
	c, h := t.conn, t.handshake
	if h.timeout.Stop(); c.status().phase >= phaseAborting {
		return
	}
	if h.cancel(); err != nil {
		h.failed = true
		if t.abandon(fmt.Errorf("transport: TLS handshake: %w", err)); h.role == TLSClient {
			c.endReads(readDone) // a dial reports its failure without waiting
		}
		return
	}
	t.establish()
	defer h.early.Consume(h.early.Len())
	switch c.touch(); {
	case !c.opened:
		c.open()
	case h.done != nil && c.status().phase < phaseClosing:
		c.call(h.done)
	}
	// crypto/tls may hold records that came with the handshake, even if early is empty.
	if t.decrypt(h.early.Bytes()); h.earlyEOF {
		c.endReads(readEnded)
	}
}

// stop ends the goroutine, if there is one. The caller holds Conn.mu.
func (h *handshake) stop() {
	h.timeout.Stop()
	h.cancel()
	h.early.Consume(h.early.Len())
	h.earlyEOF = true
	h.arrived.Signal()
}
