package transport

import (
	"cmp"
	"errors"
	"net"
)

// This file has every transition of a connection's status. docs/architecture.md draws them.

// A phase is a step in a connection's life.
type phase uint8

const (
	phaseOpening   phase = iota // in a preface or a handshake, before OnOpen
	phaseOpen                   // in use
	phaseFinishing              // in use, until its output and holds are gone
	phaseClosing                // sending what is left, and discarding input
	phaseAborting               // waiting only for the backend to let go
	phaseClosed
)

// A readSide says how far the end of the input has come.
type readSide uint8

const (
	readOpen        readSide = iota
	readSocketEnded          // the layer may still have input to pass on
	readEnded                // the handler may still have input to take
	readDone                 // the handler knows, or nobody is waiting for it
)

// A writeSide says how far the end of the output has come.
type writeSide uint8

const (
	writeOpen     writeSide = iota
	writeEnding             // by a call from off the loop, whose earlier tasks may still write
	writeFlushing           // writes are refused, and FIN follows the last
	writeShut               // the kernel has all output, and the FIN
	writeBroken             // output has been lost
)

// A pressure says whether output is above the watermarks, and what that holds up.
type pressure uint8

const (
	pressureNone     pressure = iota
	pressureOnWrites          // the connection is not writable
	pressureOnInput           // and its own input waits too
)

// A status is one reading of a connection's states. All but pressure only move forward.
// Any goroutine can read it without a lock, and it changes under Conn.mu.
type status struct {
	phase    phase
	read     readSide
	write    writeSide
	pressure pressure
}

func (c *Conn) status() status {
	word := c.packedStatus.Load()
	return status{phase(word), readSide(word >> 8), writeSide(word >> 16), pressure(word >> 24)}
}

func (c *Conn) setStatus(s status) {
	c.packedStatus.Store(uint32(s.phase) | uint32(s.read)<<8 | uint32(s.write)<<16 | uint32(s.pressure)<<24)
}

// failed reports whether something went wrong, which no later cause may hide.
func (s status) failed() bool { return s.phase >= phaseAborting || s.write == writeBroken }

// finished reports whether both directions have ended in good order.
func (s status) finished() bool {
	return s.write == writeShut && (s.read == readDone || s.phase == phaseClosing && s.read != readOpen)
}

// move takes each state forward to at least that of to. The cause counts if it is the first,
// or the first failure. It is goroutine-safe.
func (c *Conn) move(to status, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.moveLocked(to, cause)
}

func (c *Conn) moveLocked(to status, cause error) {
	from := c.status()
	if from.phase == phaseClosed {
		return
	}
	to = status{max(from.phase, to.phase), max(from.read, to.read), max(from.write, to.write), from.pressure}
	if cause != nil && (c.cause == nil || to.failed() && !from.failed()) {
		c.cause = new(cause)
	}
	c.setStatus(to)
	if to.write != from.write {
		c.wakeWriters()
	}
	if to.phase == phaseAborting && from.phase != phaseAborting {
		c.uncharge() // or evicting it would not seem to help
	}
	c.touch()
}

// markOpen comes just before OnOpen.
func (c *Conn) markOpen() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.opened = true
	c.moveLocked(status{phase: phaseOpen}, nil)
}

// finish has the connection close once its output and holds are gone.
func (c *Conn) finish(cause error) { c.move(status{phase: phaseFinishing}, cause) }

// beginClose sends what is left and FIN, and waits a little for the peer's EOF.
func (c *Conn) beginClose(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.status(); s.phase < phaseClosing && !s.failed() && cause != nil && !errors.Is(cause, net.ErrClosed) {
		c.cause = nil // this one says more than an EOF or a shutdown before it
	}
	c.moveLocked(status{phase: phaseClosing, write: writeFlushing}, cause)
}

var aborted = status{phase: phaseAborting, write: writeFlushing}

// abort ends the connection now. It is goroutine-safe.
func (c *Conn) abort(cause error) { c.move(aborted, cause) }

// reset is abort, with a reset even after FIN. It is goroutine-safe.
func (c *Conn) reset(cause error) { c.move(status{phase: phaseAborting, write: writeBroken}, cause) }

// endWrites refuses the writes of other goroutines. It is goroutine-safe.
func (c *Conn) endWrites(cause error) { c.move(status{write: writeEnding}, cause) }

// flushWrites refuses all writes, and has FIN follow the last.
func (c *Conn) flushWrites() { c.move(status{write: writeFlushing}, nil) }

// markShut records the FIN.
func (c *Conn) markShut() { c.move(status{write: writeShut}, nil) }

// breakWrites records a failed call on the socket. The connection lives on until the input
// that has arrived is delivered.
func (c *Conn) breakWrites(cause error) { c.move(status{write: writeBroken}, cause) }

// breakReads is breakWrites for a failed read. That says how the input ended, which the
// error of an earlier write may not.
func (c *Conn) breakReads(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status().phase < phaseAborting {
		c.cause = nil
	}
	c.moveLocked(status{write: writeBroken}, cause)
}

// endReads moves the read side on.
func (c *Conn) endReads(to readSide) { c.move(status{read: to}, nil) }

// rewindReads is the one step back, for a new handler or layer that has not heard of the end
// of the input. It reports whether that had come further.
func (c *Conn) rewindReads(to readSide) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.status()
	if s.phase >= phaseClosing || s.read <= to {
		return false
	}
	s.read = to
	c.setStatus(s)
	return true
}

// markClosed returns the cause, and whether output may have been lost. The caller holds c.mu.
func (c *Conn) markClosed(fallback error) (cause error, lostOutput bool) {
	s := c.status()
	c.cause = new(cmp.Or(c.causeLocked(), fallback))
	c.setStatus(status{phaseClosed, readDone, max(s.write, writeShut), s.pressure})
	c.wakeWriters()
	return *c.cause, s.write != writeShut
}

func (c *Conn) causeLocked() error {
	if c.cause == nil {
		return nil
	}
	return *c.cause
}

// setWritable records a crossed watermark, and pauses or resumes the linked sources. The
// caller holds c.mu, and calls touch.
func (c *Conn) setWritable(writable bool) {
	s, change := c.status(), onePause
	was := s.pressure == pressureNone
	switch {
	case writable:
		s.pressure, change = pressureNone, -onePause
	case c.keepsReading || c.awaitsEmpty():
		s.pressure = pressureOnWrites
	default:
		s.pressure = pressureOnInput
	}
	if c.setStatus(s); writable == was {
		return
	}
	if writable {
		c.wakeWriters()
	} else {
		c.signals.Or(crossedHigh)
	}
	if x := c.extras.Load(); x != nil {
		for _, source := range x.sources {
			source.pauses.Add(change)
			source.touch()
		}
	}
}
