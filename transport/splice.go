package transport

import (
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
)

const (
	// From spliceFrom bytes a read up, two copies cost more than a trip through a pipe. A stream
	// is copied again after smallSplices shorter ones in a row.
	spliceFrom   = 32 << 10
	smallSplices = 4
	// A turn's size bounds what is left in memory if the sink is full. So it starts at leastSplice,
	// and doubles up to mostSplice only while the sink takes all of it.
	leastSplice = 128 << 10
	mostSplice  = 1 << 20
)

// A spliceStep is what a splicer is waiting for.
type spliceStep uint8

const (
	spliceIdle    spliceStep = iota
	spliceWaiting            // a Readable is under way
	spliceQueued             // for its turn
)

// A splicer takes the place of Receive for a forwarded stream that is heavy. The loop has one
// pipe for all of them: what the sink does not take at once moves on to its output, where the
// usual limits apply. Anything unusual is left to Receive. Only the loop touches it.
type splicer struct {
	source    *Conn
	forwarder *forwarder
	size      int // of the next turn
	step      spliceStep
	credit    uint8 // short splices left
	usesPipe  bool
}

func (c *Conn) splicer() *splicer {
	if x := c.extras.Load(); x != nil {
		return x.splicer
	}
	return nil
}

func (c *Conn) beginSplicing(f *forwarder) {
	if f.sink.Loop() != c.Loop() || !c.canSplice() || !f.sink.canSplice() {
		return
	}
	x := c.needExtras()
	if x.splicer == nil {
		x.splicer = &splicer{source: c, size: leastSplice}
		x.splicer.takePipe()
	}
	if s := x.splicer; s.usesPipe {
		s.forwarder, s.credit = f, smallSplices
		c.touch()
	}
}

// canSplice leaves out an adopted socket, since whoever has a copy can make it blocking.
func (c *Conn) canSplice() bool {
	_, isPlain := c.layer().(plain)
	s := c.status()
	return isPlain && !c.home.unix && c.home.origin != adopted && s.phase == phaseOpen && s.write != writeBroken
}

// takePipe leaves the stream to be copied if there is none to be had.
func (s *splicer) takePipe() {
	io := s.source.home.io
	if network, ok := io.Network().(backend.Splicer); ok && io.Pipe == nil {
		if pipe, err := network.NewPipe(); err == nil {
			io.Pipe = pipe
		}
	}
	if s.usesPipe = io.Pipe != nil; s.usesPipe {
		io.PipeUsers++
	}
}

// stop reports whether the backend has let go. A nil splicer has.
func (s *splicer) stop() bool {
	if s == nil {
		return true
	}
	io := s.source.home.io
	if s.credit = 0; s.usesPipe {
		s.usesPipe = false
		if io.PipeUsers--; io.PipeUsers == 0 {
			io.Pipe.Close()
			io.Pipe = nil
		}
	}
	if s.step == spliceWaiting {
		io.Backend().Cancel(backend.Readable, s.source.socket())
	}
	return s.step != spliceWaiting
}

func (s *splicer) active() bool {
	c := s.source
	return s.credit > 0 && c.kept.Len() == 0 && *c.handler == Handler(s.forwarder) && c.canSplice() &&
		s.forwarder.sink.canSplice() && s.forwarder.sink.status().write == writeOpen
}

// takesOver waits for input if that is wanted, and reports whether Receive must stay away.
func (s *splicer) takesOver(wanted bool) bool {
	c, active := s.source, s.active()
	switch {
	case s.step == spliceWaiting && !active:
		c.home.io.Backend().Cancel(backend.Readable, c.socket())
	case s.step == spliceIdle && active && wanted && !c.receiving:
		s.step = spliceWaiting
		c.home.io.Backend().Start(backend.Readable, c.socket())
	}
	return active || s.step != spliceIdle
}

func (s *splicer) waitEnded(errno syscall.Errno) {
	switch {
	case errno != 0:
		if s.step = spliceIdle; errno != syscall.ECANCELED {
			s.credit = 0
		}
		s.source.touch()
	case s.source.home.io.FlushLoad > flushLoad:
		s.queue()
	default: // as a small reply does, it need not wait for a turn
		s.TakeTurn()
	}
}

func (s *splicer) queue() {
	s.step = spliceQueued
	s.source.home.io.RequestTurn(s)
}

func (s *splicer) TakeTurn() {
	c := s.source
	s.step = spliceIdle
	if c.touch(); !s.active() || !c.wantsInput() || !s.forwarder.sink.awaitsNothing() {
		return
	}
	sink := s.forwarder.sink
	limit := min(s.size, sink.home.options.MaxOutput)
	n, errno := c.home.io.Pipe.Fill(c.fd, limit)
	if n == 0 {
		// Urgent data looks like an end to splice. An error is reported only once.
		if s.credit = 0; isRefusal(errno) {
			s.stop()
		} else if isFatal(errno) {
			c.receiveEnded(errno)
		}
		return
	}
	c.home.io.FlushLoad += int64(n) + sendLoad
	c.countReceived(n)
	c.noteRead(n)
	if tookAll := sink.writeFromPipe(n); !tookAll {
		s.size = leastSplice
	} else if n == limit {
		s.size = min(2*s.size, mostSplice)
	}
	if s.credit--; n >= spliceFrom {
		s.credit, c.home.io.Streaming = smallSplices, true
	}
	if n == limit {
		s.queue()
	}
}

// isRefusal tells a kernel or a sandbox that will not splice from a stream that has failed.
func isRefusal(errno syscall.Errno) bool {
	return errno == syscall.EINVAL || errno == syscall.ENOSYS || errno == syscall.EPERM || errno == syscall.EACCES
}

// awaitsNothing reports whether the output is empty. If not, it pauses the sources until it is.
func (c *Conn) awaitsNothing() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out != nil {
		c.awaitEmpty()
		c.touch()
	}
	return c.out == nil
}

// writeFromPipe empties the loop's pipe of its size bytes, whatever becomes of them, and reports
// whether the socket took them all.
func (c *Conn) writeFromPipe(size int) bool {
	pipe := c.home.io.Pipe
	c.mu.Lock()
	if c.hasSocketToItself() { // another goroutine may have written by now
		n, errno := pipe.Drain(c.fd, size)
		if size -= n; errno != syscall.EAGAIN && !isRefusal(errno) { // the rest is queued, and the loop finds that out
			_ = c.sentNow("splice", n, errno) // OnClose reports it
		}
	}
	if size == 0 {
		c.mu.Unlock()
		return true
	}
	rest := buffer.Get(size)
	defer rest.Release()
	if err := pipe.Take(rest.Bytes[:size]); err != nil {
		c.moveLocked(aborted, err)
	}
	if c.out == nil {
		c.out = buffer.NewOutput()
	}
	c.out.Copy(rest.Bytes[:size])
	_ = c.endWrite() // OnClose reports it
	return false
}
