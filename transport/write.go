package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

// Up to smallFile bytes, reading a file costs less than a sendfile of its own.
const smallFile = 32 << 10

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
func (c *Conn) Writev(parts ...[]byte) (int, error) {
	size := 0
	for _, p := range parts {
		size += len(p)
	}
	if err := c.beginWrite(size, false); err != nil {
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

// TryWriteShared is both TryWrite and WriteShared. It is goroutine-safe.
func (c *Conn) TryWriteShared(p []byte) error { return c.writeShared(p, true) }

// writeCopy is apart from writeShared so that its argument can stay on the stack.
func (c *Conn) writeCopy(p []byte, needsRoom bool) error {
	if err := c.beginWrite(len(p), needsRoom); err != nil {
		return err
	}
	if len(p) >= directWrite {
		p = p[c.sendDirectly(p):]
	}
	c.out.Copy(p)
	return c.endWrite()
}

func (c *Conn) writeShared(p []byte, needsRoom bool) error {
	if err := c.beginWrite(len(p), needsRoom); err != nil {
		return err
	}
	c.out.Share(p)
	return c.endWrite()
}

// WriteWait is Write, but first waits until the connection is writable or ctx
// ends. It is goroutine-safe, and on any loop's goroutine returns
// [loop.ErrWouldBlock] instead of waiting.
func (c *Conn) WriteWait(ctx context.Context, p []byte) error {
	for ctx.Err() == nil {
		if err := c.TryWrite(p); err != ErrBackpressure { //nolint:errorlint // never wrapped
			return err
		}
		if loop.OnAnyLoop() {
			return loop.ErrWouldBlock
		}
		if room := c.awaitRoom(); room != nil {
			select {
			case <-room:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// awaitRoom returns a channel to wait on, or nil if there is no need any more.
func (c *Conn) awaitRoom() <-chan struct{} {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.is(unwritable) || c.is(closeAsked|writesShut) {
		return nil
	}
	if x.room == nil {
		x.room = make(chan struct{})
	}
	return x.room
}

// SendFile queues length bytes of a regular file from offset, in order with other
// writes. The caller may close the file on return. A range that the file does not
// have is refused; if the file shrinks later, the connection closes. Both errors
// wrap io.ErrUnexpectedEOF. It is goroutine-safe.
func (c *Conn) SendFile(file *os.File, offset, length int64) error {
	if offset < 0 || length < 0 {
		return fmt.Errorf("transport: cannot send %d bytes from offset %d", length, offset)
	}
	if length <= smallFile {
		return c.copyFile(file, offset, int(length))
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("transport: %q is not a regular file", file.Name())
	case length > info.Size()-offset:
		return errShortFile
	}
	fd, err := sys.Duplicate(file)
	if err != nil {
		return err
	}
	if err := c.beginWrite(0, false); err != nil {
		sys.Close(fd)
		return err
	}
	c.out.AddFile(&buffer.File{FD: fd, Offset: offset, Size: length})
	return c.endWrite()
}

var errShortFile = fmt.Errorf("transport: the file is shorter than the range to send: %w", io.ErrUnexpectedEOF)

func (c *Conn) copyFile(file *os.File, offset int64, length int) error {
	block := buffer.Get(length)
	defer block.Release()
	_, err := file.ReadAt(block.Bytes[:length], offset)
	if errors.Is(err, io.EOF) {
		return errShortFile
	}
	if err == nil {
		_, err = c.Write(block.Bytes[:length])
	}
	return err
}

// beginWrite admits size more bytes of memory. Unless it fails, it leaves c.mu
// locked and c.out ready for endWrite.
func (c *Conn) beginWrite(size int, needsRoom bool) error {
	c.mu.Lock()
	switch flags := c.flags.Load(); {
	case flags&writesShut != 0, flags&closeAsked != 0 && !c.home.loop.InLoop():
		c.mu.Unlock()
		return net.ErrClosed
	case needsRoom && flags&unwritable != 0:
		c.mu.Unlock()
		return ErrBackpressure
	case size > c.home.options.MaxOutput-c.out.Memory():
		c.mu.Unlock()
		c.fail(ErrOutputLimit)
		return ErrOutputLimit
	}
	if c.out == nil {
		c.out = buffer.NewOutput()
	}
	return nil
}

func (c *Conn) endWrite() error {
	switch size := c.out.Len(); {
	case size == 0:
		c.out = c.out.Discard()
	case size > int64(c.home.options.HighWatermark) && !c.is(unwritable):
		c.setWritable(false)
	}
	overBudget := c.charge(&c.outputCharge, c.out.Memory())
	c.mu.Unlock()
	c.touch()
	if overBudget {
		if c.home.shard.server.evict(c); c.is(failed) {
			return ErrMemoryBudget
		}
	}
	return nil
}

// Writable reports whether unsent output is within the watermarks. It is
// goroutine-safe.
func (c *Conn) Writable() bool { return !c.is(unwritable | closeAsked | writesShut) }

// Unsent returns the number of written bytes that the kernel has not taken yet. It
// is goroutine-safe.
func (c *Conn) Unsent() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Len()
}

// Link pauses c whenever sink is not writable, until either closes, as a proxy
// needs. Neither pauses on its own output any more. The two may be on different
// loops, and each may have more links. It is goroutine-safe.
func (c *Conn) Link(sink *Conn) {
	x := sink.needExtras()
	sink.mu.Lock()
	if len(x.sources) == cap(x.sources) {
		x.sources = slices.DeleteFunc(x.sources, (*Conn).Closed)
	}
	if !sink.is(closed) {
		if x.sources = append(x.sources, c); sink.is(unwritable) {
			c.flags.Add(linkPause)
		}
	}
	sink.mu.Unlock()
	for _, end := range []*Conn{c, sink} {
		end.flags.And(^pausesItself)
		end.touch()
	}
}

// setWritable records a crossed watermark. The caller holds c.mu.
func (c *Conn) setWritable(writable bool) {
	pauses := linkPause
	if writable {
		pauses = -pauses
		c.flags.And(^unwritable)
		c.wakeWriters()
	} else {
		c.flags.Or(unwritable | crossedHigh)
	}
	if x := c.extras.Load(); x != nil {
		for _, source := range x.sources {
			source.flags.Add(pauses)
			source.touch()
		}
	}
}

// wakeWriters ends the wait of WriteWait. The caller holds c.mu.
func (c *Conn) wakeWriters() {
	if x := c.extras.Load(); x != nil && x.room != nil {
		close(x.room)
		x.room = nil
	}
}
