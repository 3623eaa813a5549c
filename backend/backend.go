// Package backend defines the interface between a loop and the kernel.
//
// The loop asks for operations and later learns their results. A backend holds
// no policy: order, fairness between I/O and tasks, buffering, backpressure and
// shutdown are all decided above it.
package backend

import (
	"syscall"
	"time"
)

// Forever is the timeout of a [Backend.Wait] that has no deadline.
const Forever time.Duration = -1

// MaxParts is the most slices that one [Backend.Send] takes, the kernel's limit
// on a vector.
const MaxParts = 1024

// A Socket names a socket to a backend.
type Socket struct {
	// FD comes from the backend's [Network]. It need not be the system's descriptor.
	FD int32
	// Slot identifies the socket in events. The caller keeps slots small and
	// dense, so a backend may index a table by them, and reuses one only after
	// [Backend.Release].
	Slot uint32
	// Unix is set for AF_UNIX sockets, whose reads and polls differ from those of TCP.
	Unix bool
	// Lent is set for a [PacketSocket] or a [Descriptor]. The backend only waits for it:
	// it reads nothing from it, and does not close it.
	Lent bool
}

// An Op is a kind of operation. A socket has at most one of each kind under way.
type Op uint8

const (
	// Receive yields a stream's bytes in order, in Data. It goes on until it
	// fails, is cancelled, or meets the end of the stream, which is a last
	// event with neither Data nor Err.
	Receive Op = iota
	// Readable completes once, when a read would not block or would fail. It is used
	// on Lent sockets, whose owners do the reading. If the network is a [Splicer], it is
	// also used on a stream that has no Receive under way.
	Readable
	// Writable completes once, when a write would not block or would fail, and
	// not because the peer has sent FIN. It ends a connect, and the wait behind a full
	// socket.
	Writable
	// Send is queued by [Backend.Send] and completes in [Backend.Flush].
	Send
)

// An Event is one result of an operation. It and its Data belong to the backend
// and are valid only during the call that delivers them.
type Event struct {
	Slot uint32
	Op   Op
	// More says that the operation goes on. Each operation has exactly one
	// event without it, its last, and that one carries no data.
	More bool
	// Err is zero on success, and ECANCELED after Cancel or Close.
	Err syscall.Errno
	// N is the number of bytes sent.
	N    int
	Data []byte
}

// Deliver receives events. It may call Start, Send, Cancel and Release.
type Deliver func(*Event)

// An Outcome says why [Backend.Wait] returned.
type Outcome uint8

const (
	// Nothing is the outcome of a poll that found no events. A blocking wait
	// that keeps ending this way is broken, and the loop replaces the backend.
	Nothing Outcome = iota
	// Ready means that Process has work.
	Ready
	// Woken means that Wake or a signal ended the wait.
	Woken
	// TimedOut means that a positive timeout has passed.
	TimedOut
)

// A Backend performs socket operations for one loop.
//
// Only Wake and Network are goroutine-safe. The goroutine that made the backend makes every
// other call, so a backend may lock it to its thread until Close.
type Backend interface {
	// Network returns what opens this backend's sockets. It is the same for every
	// backend of one factory.
	Network() Network

	// Start begins op, which is not Send and is not under way on s. It reaches
	// the kernel by the next Flush or Wait. A failure comes as an event.
	Start(op Op, s Socket)

	// Send queues a write of up to MaxParts non-empty slices to a stream. The
	// caller leaves parts and their bytes alone until the send's event.
	Send(s Socket, parts [][]byte)

	// Cancel asks op to end, and does nothing if it is not under way. Results
	// that the kernel already produced are still delivered, then the last event.
	// A Send cannot be cancelled.
	Cancel(op Op, s Socket)

	// HasInput reports whether a stream has bytes, an end or an error that no event
	// has delivered yet, whether they are still in the socket or in the backend.
	HasInput(s Socket) bool

	// Release forgets a socket, and closes it unless it is Lent. No operation
	// may be under way on it. It does not wait, whatever SO_LINGER says.
	Release(s Socket)

	// Wait gathers events for Process. A zero timeout polls; otherwise it blocks
	// until there is an event, a Wake or the timeout, which it keeps to well
	// under a millisecond. It does not block while events remain undelivered.
	// The loop counts a poll as I/O time and a blocking wait as sleep, so the
	// latter returns as soon as it can.
	Wait(timeout time.Duration) (Outcome, error)

	// Process delivers gathered events, in order for each operation. It does a
	// bounded amount of work, and no socket can starve another.
	Process(deliver Deliver)

	// Flush hands everything queued to the kernel, and delivers the event of
	// each Send queued before the call, and no other. A send never waits and
	// never raises SIGPIPE: it reports the bytes that the kernel took, which may
	// be fewer than given, or an error, EAGAIN if the socket is full. So the
	// kernel never holds the caller's memory.
	Flush(deliver Deliver) error

	// Wake ends the current blocking Wait, or else the next one. It is
	// goroutine-safe, but is not called during or after Close.
	Wake()

	// Close cancels every operation, delivers what is left up to each last
	// event, and frees the backend. Sockets stay open, so that another backend
	// can take them over. No Send may be queued, and deliver does not call this
	// backend.
	Close(deliver Deliver) error
}

// A Factory makes a backend, on the goroutine that will use it.
type Factory func() (Backend, error)
