package transport

import (
	"net"

	"github.com/fairloop/fairloop/internal/buffer"
)

// Write queues a copy of p, whole, and never waits. Bytes go out in the order of
// the calls, and if they cannot, the connection closes with the cause. It is
// goroutine-safe.
func (c *Conn) Write(p []byte) (int, error) {
	if err := c.writeCopy(p, false); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Writev is Write for several slices, which no other write comes between. It is
// goroutine-safe.
func (c *Conn) Writev(parts ...[]byte) (int, error) { return c.writeParts(parts, false) }

func (c *Conn) writeParts(parts [][]byte, needsRoom bool) (int, error) {
	size := 0
	for _, p := range parts {
		size += len(p)
	}
	if err := c.beginWrite(size, needsRoom); err != nil {
		return 0, err
	}
	c.out.CopyAll(parts, size)
	if err := c.endWrite(); err != nil {
		return 0, err
	}
	return size, nil
}

// WriteShared is Write without the copy, for one message to many connections.
// Nobody may change p afterwards, so it cannot be a handler's input. It is
// goroutine-safe.
func (c *Conn) WriteShared(p []byte) error { return c.writeShared(p, false) }

// TryWrite is Write, but returns [ErrBackpressure] and queues nothing while the
// connection is not writable. It is goroutine-safe.
func (c *Conn) TryWrite(p []byte) error { return c.writeCopy(p, true) }

// TryWritev is both TryWrite and Writev. It is goroutine-safe.
func (c *Conn) TryWritev(parts ...[]byte) error {
	_, err := c.writeParts(parts, true)
	return err
}

// TryWriteShared is both TryWrite and WriteShared. It is goroutine-safe.
func (c *Conn) TryWriteShared(p []byte) error { return c.writeShared(p, true) }

// writeCopy is apart from writeShared so that its argument can stay on the stack.
func (c *Conn) writeCopy(p []byte, needsRoom bool) error {
	if err := c.beginWrite(len(p), needsRoom); err != nil {
		return err
	}
	if len(p) >= directWrite {
		if n := c.sendDirectly(p); n > 0 {
			p = p[n:]
			c.tellSent()
		}
	}
	c.out.Copy(p)
	return c.endWrite()
}

func (c *Conn) writeShared(p []byte, needsRoom bool) error {
	if err := c.beginWrite(len(p), needsRoom); err != nil {
		return err
	}
	c.out.Share(p, c.home.roster.ledger())
	return c.endWrite()
}

// beginWrite admits size more bytes of memory. Unless it fails, it leaves c.mu
// locked and c.out ready for endWrite.
func (c *Conn) beginWrite(size int, needsRoom bool) error {
	c.mu.Lock()
	switch s := c.status(); {
	case s.write > writeEnding, s.write == writeEnding && !c.home.loop.InLoop():
		c.mu.Unlock()
		return net.ErrClosed
	case needsRoom && s.pressure != pressureNone:
		c.mu.Unlock()
		return ErrBackpressure
	case size > c.home.options.MaxOutput-c.out.Memory():
		c.mu.Unlock()
		c.abort(ErrOutputLimit)
		return ErrOutputLimit
	}
	if c.out == nil {
		c.out = buffer.NewOutput()
	}
	return nil
}

func (c *Conn) endWrite() error {
	if c.out.Len() > 0 && c.isAwaitedReply() {
		c.sendDirectly(nil)
	}
	size := c.out.Len()
	switch {
	case size == 0:
		c.out = c.out.Discard()
	case size > int64(c.home.options.HighWatermark) && c.status().pressure == pressureNone:
		c.setWritable(false)
	}
	evicted := c.unlockAndCharge()
	if size > 0 {
		c.touch()
	}
	if evicted {
		return ErrMemoryBudget
	}
	return nil
}
