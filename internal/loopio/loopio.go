// Package loopio is the side of a loop that package transport builds on, and that
// applications do not see. Package loop implements it.
package loopio

import (
	"log/slog"

	"github.com/fairloop/fairloop/backend"
)

// A Stage is what a shutdown asks of an [Owner].
type Stage uint8

const (
	// StageDrain asks listeners to close and their connections to wind down.
	StageDrain Stage = iota + 1
	// StageFinish follows once no hold is left, and asks the same of the sockets
	// that such work may have needed, such as dialled connections.
	StageFinish
	// StageAbort means that the deadline has passed: close at once.
	StageAbort
)

// An Owner is what a socket's events go to. Its methods are called on the loop.
type Owner interface {
	// Complete handles an event. An operation that ends with ECANCELED unasked
	// was cut off by a rebuild, and is to be started again.
	Complete(*backend.Event)
	// Stop reports that shutdown has reached a stage, perhaps more than once or
	// skipping earlier ones. The loop ends when every owner has detached.
	Stop(Stage)
}

// A Flusher has output to hand to the backend.
type Flusher interface {
	// Flush is called on the loop, once for each request.
	Flush()
}

// A BulkSender has more to send than a small reply should wait for.
type BulkSender interface {
	// TakeTurn is called on the loop, once for each request, and does one bounded
	// piece: a Send, a sendfile or an encryption. It may ask for a flush or another
	// turn. The backend is flushed before anything else is called.
	TakeTurn()
}

// Services are what a loop does for its sockets. None of them waits.
type Services interface {
	// Backend returns the current backend, which a rebuild replaces. Owners use its
	// Start, Cancel and Release, and its Send from a Flush or a TakeTurn. It is not
	// goroutine-safe.
	Backend() backend.Backend
	// Attach gives an owner the slot that names its socket, the one freed last if
	// there is any. It is not goroutine-safe.
	Attach(Owner) (slot uint32, err error)
	// Detach frees a slot whose socket has been released. It is not goroutine-safe.
	Detach(slot uint32)

	// RequestFlush has the flusher called at the end of the current phase, or of
	// the next one. It is goroutine-safe.
	RequestFlush(Flusher)
	// RequestTurn puts the sender at the back of a queue that the loop serves for
	// about a millisecond a round, after the flushers. It is not goroutine-safe.
	RequestTurn(BulkSender)

	// Step runs a piece of the library's own work on the loop, as I/O: after
	// earlier steps, but not behind tasks. It either fails with loop.ErrClosed or
	// runs fn exactly once. It is goroutine-safe.
	Step(fn func()) error
	// Post is like the loop's Execute, but bypasses the queue's bound. It is for
	// controls and the results of accepted work, whose number something else
	// bounds. It is goroutine-safe.
	Post(task func()) error
	// PostLazy is Post, but leaves a sleeping loop asleep. It is goroutine-safe.
	PostLazy(task func()) error

	// Admit is asked before new work starts, such as a dial, and fails with
	// loop.ErrClosed if that work could keep a shutdown from ending. It is
	// goroutine-safe.
	Admit() error
	// Hold is like the loop's Hold, but fails once the loop is stopping. Each
	// success needs one Release. It is goroutine-safe.
	Hold() error
	// Release ends a Hold. It is goroutine-safe.
	Release()

	// Asleep reports whether giving the loop work would have to wake it. It is goroutine-safe.
	Asleep() bool
	// Held reports whether one callback has now had the loop for longer than its
	// SlowThreshold. It is cheap and goroutine-safe.
	Held() bool
	// Logger returns the loop's logger. It is goroutine-safe.
	Logger() *slog.Logger
}

// IO is a loop's services, and Guard. That cannot be one of them, since a closure
// that passes through an interface is allocated.
type IO struct {
	Services
	// ReportPanic is called while a panic unwinds. The loop sets it.
	ReportPanic func(value any) error
	// Culprit is the user's code that ran last. The loop reads and clears it.
	Culprit any
	// FlushLoad is how much the flushers have asked to send since the last flush began, in units
	// of their own. The loop clears it before each flush.
	FlushLoad int64
	// Opener is what [IO.Network] returns. The loop sets it before it starts.
	Opener backend.Network
	// Streaming says that the loop has just moved a heavy stream, which gains nothing from
	// a spin and grows while the loop sleeps. The loop clears it.
	Streaming bool
	// Burst has broadcasts that are waiting for more to join them, or is nil. It is the loop's.
	Burst interface{ EndBurst() }
	// Pipe is open while it has users, and is empty between their turns.
	Pipe      backend.Pipe
	PipeUsers int
}

// Network returns that of the loop's backends. It is goroutine-safe.
func (io *IO) Network() backend.Network { return io.Opener }

// Guard runs call, which enters the user's code: a handler or a function. A panic
// is reported and returned, and code is named if it is slow. It is not
// goroutine-safe.
func (io *IO) Guard(code any, call func()) (err error) {
	returned := false
	defer func() {
		if !returned {
			err = io.ReportPanic(recover())
		}
	}()
	io.Culprit = code
	call()
	returned = true
	return nil
}

// EndBurst delivers the broadcasts that are waiting, so that a write cannot overtake them. It
// is not goroutine-safe.
func (io *IO) EndBurst() {
	if burst := io.Burst; burst != nil {
		io.Burst = nil
		burst.EndBurst()
	}
}

// An Anchor, embedded in a loop, lets [Of] find its IO without an exported name.
type Anchor struct{ io IO }

func (a *Anchor) anchored() *IO { return &a.io }

// Of returns the IO of a *loop.Loop. It is goroutine-safe.
func Of(loop interface{ anchored() *IO }) *IO { return loop.anchored() }
