package transport

import (
	"syscall"

	"github.com/fairloop/fairloop/internal/buffer"
)

// From directWrite bytes up, a copy costs more than a system call of its own.
// directLimit bounds how long that call holds the connection's lock.
const (
	directWrite = 16 << 10
	directLimit = 256 << 10
)

// awaitReply follows the handler's input. If nothing has been written, the reply may come from
// another goroutine. A first reply is left to the loop, since a shutdown waits to hear of it.
func (c *Conn) awaitReply() {
	if c.signals.Load() == 0 && c.exchange == exchangeAnswered && c.drain == drainNone {
		c.signals.Or(replyAwaited)
	}
}

// isAwaitedReply is true for one write to each such input, if the loop sleeps. Waking it would
// cost more than the send. Later writes do wake it, so that a stream of them still shares sends.
func (c *Conn) isAwaitedReply() bool {
	return c.signals.Load() == replyAwaited && c.home.io.Asleep() && c.signals.CompareAndSwap(replyAwaited, 0)
}

// sendDirectly lets a goroutine other than the loop send p itself, behind a little
// earlier output such as a header, and returns how much of p the kernel took. The
// caller holds c.mu, which keeps the order and keeps the socket open.
func (c *Conn) sendDirectly(p []byte) int {
	// A layer's wire and the clocks are the loop's, and on the loop a phase's writes share a send.
	if c.loopSending || c.status().pressure != pressureNone || c.layer().wire(c) != &c.out ||
		c.home.options.timesOutput() || c.home.loop.InLoop() {
		return 0
	}
	var earlier []byte
	if size := c.out.Len(); size > 0 {
		parts, _ := c.out.Gather()
		if len(parts) == 0 || int64(len(parts[0])) != size || size > directWrite {
			return 0
		}
		earlier = parts[0]
	}
	n, errno := c.home.io.Network().SendNow(c.fd, earlier, p[:min(len(p), directLimit)])
	if errno != syscall.EAGAIN { // the rest is queued, and the loop finds that out
		_ = c.sentNow("write", n, errno) // OnClose reports it
	}
	if c.out = c.out.Consume(int64(min(n, len(earlier)))); c.out == nil {
		c.out = buffer.NewOutput()
	}
	return max(n-len(earlier), 0)
}
