package loop

import (
	"errors"
	"runtime/debug"
	"sync"

	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/loopio"
)

var errWorkExited = errors.New("loop: pool work called runtime.Goexit")

// An Origin is where pool work comes from and its result returns to: a [*Loop] or
// a connection. Its methods are goroutine-safe. One that also has a method
// AbortWithError(error) is aborted if a result's function panics.
type Origin interface {
	Loop() *Loop
	// Hold keeps the origin open until release is called.
	Hold() (release func())
}

// InOrder returns an origin whose results are delivered in the order of their
// submission, though the work runs in parallel.
func InOrder(origin Origin) Origin { return &sequence{Origin: origin} }

type sequence struct {
	Origin
	mu      sync.Mutex
	results fifo.Queue[*result]
}

func innermost(origin Origin) Origin {
	if s, ok := origin.(*sequence); ok {
		return innermost(s.Origin)
	}
	return origin
}

// A result is on its way from a worker to a loop.
type result struct {
	pool     *Pool
	loop     *Loop
	sequence *sequence // or nil
	deliver  func()
	release  func()
	finished bool // guarded by the sequence
}

// Submit runs work on the pool, and then done on the origin's loop, with its
// result or a [*PanicError]. The origin is held open until then, so only a
// shutdown that passes its deadline drops a result. If done panics, a connection
// is aborted, since its client would otherwise miss a reply unawares.
//
// It never blocks: it returns [ErrPoolFull] or [ErrClosed] instead, and then calls
// neither function. It is goroutine-safe.
func Submit[T any](p *Pool, origin Origin, work func() (T, error), done func(T, error)) error {
	if work == nil || done == nil {
		return ErrNilTask
	}
	var (
		value T
		err   = errWorkExited // unless it returns or panics
	)
	l := origin.Loop()
	isConnection := innermost(origin) != Origin(l)
	if err := l.holdForWork(isConnection); err != nil {
		return err
	}
	r := &result{pool: p, loop: l, release: func() {}}
	if isConnection {
		r.release = origin.Hold()
	}
	r.sequence, _ = origin.(*sequence)
	r.deliver = func() {
		if panicked := loopio.Of(l).Guard(done, func() { done(value, err) }); panicked != nil {
			if conn, ok := innermost(origin).(interface{ AbortWithError(error) }); ok {
				conn.AbortWithError(panicked)
			}
		}
	}
	refusal := p.accept(r, func() {
		defer func() {
			if panicked := recover(); panicked != nil {
				err = &PanicError{Value: panicked, Stack: debug.Stack()}
			}
			r.finish()
		}()
		value, err = work()
	})
	if refusal != nil {
		r.releaseHolds()
	}
	return refusal
}

// finish posts the result, unless an earlier one of its sequence is unfinished.
func (r *result) finish() {
	s := r.sequence
	if s == nil {
		if !r.post() {
			r.drop()
		}
		return
	}
	var refused []*result
	s.mu.Lock()
	for r.finished = true; s.results.Len() > 0 && (*s.results.At(0)).finished; {
		if next := s.results.Pop(); !next.post() {
			refused = append(refused, next)
		}
	}
	s.mu.Unlock()
	for _, r := range refused {
		r.drop()
	}
}

func (r *result) post() bool {
	return r.loop.io.Post(func() {
		r.pool.makeRoom() // first, so that done can submit again
		r.deliver()
		r.releaseHolds()
	}) == nil
}

func (r *result) drop() {
	r.pool.makeRoom()
	r.releaseHolds()
}

func (r *result) releaseHolds() {
	r.release()
	r.loop.releaseForWork()
}
