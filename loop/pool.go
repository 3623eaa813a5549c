package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/loopio"
)

// ErrPoolFull means that a pool already has as much work as it may hold.
var ErrPoolFull = errors.New("loop: worker pool is full")

var errWorkExited = errors.New("loop: pool work called runtime.Goexit")

// PoolConfig configures a pool. The zero value works.
type PoolConfig struct {
	// Workers is the most goroutines that run work. The default is GOMAXPROCS.
	Workers int
	// QueueSize is how much more work may wait, for a worker or for its result to
	// be delivered. The default is 4,096.
	QueueSize int
}

// A Pool runs heavy or blocking work off the loops. See [Submit].
type Pool struct {
	mu      sync.Mutex
	queue   chan func()
	room    int // work that can still be accepted
	closed  bool
	workers sync.WaitGroup
}

// NewPool starts a pool.
func NewPool(config PoolConfig) (*Pool, error) {
	if config.Workers < 0 || config.QueueSize < 0 {
		return nil, fmt.Errorf("loop: a pool cannot have %d workers and a queue of %d", config.Workers, config.QueueSize)
	}
	workers := cmp.Or(config.Workers, runtime.GOMAXPROCS(0))
	room := workers + cmp.Or(config.QueueSize, 4096)
	p := &Pool{queue: make(chan func(), room), room: room}
	for range workers {
		p.workers.Go(p.serve)
	}
	return p, nil
}

func (p *Pool) serve() {
	exited := true
	defer func() {
		if exited { // the work called runtime.Goexit
			p.workers.Go(p.serve)
		}
	}()
	for work := range p.queue {
		work()
	}
	exited = false
}

// Shutdown refuses new work and waits until the accepted work has run, or ctx
// ends. On any loop's goroutine it does not wait. It is goroutine-safe.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.mu.Lock()
	if !p.closed {
		p.closed = true
		close(p.queue)
	}
	p.mu.Unlock()
	if OnAnyLoop() {
		return nil
	}
	done := make(chan struct{})
	go func() {
		p.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.room == cap(p.queue) { // idle workers may not have noticed yet
		return nil
	}
	return ctx.Err()
}

// An Origin is where pool work comes from and its result returns to: a [*Loop] or
// a connection. Its methods are goroutine-safe.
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
// shutdown that passes its deadline drops a result.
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
	if err := l.io.Hold(); err != nil {
		return err
	}
	r := &result{pool: p, loop: l, release: origin.Hold()}
	r.sequence, _ = origin.(*sequence)
	r.deliver = func() { _ = loopio.Of(l).Guard(done, func() { done(value, err) }) }
	return p.accept(r, func() {
		defer func() {
			if panicked := recover(); panicked != nil {
				err = &PanicError{Value: panicked, Stack: debug.Stack()}
			}
			r.finish()
		}()
		value, err = work()
	})
}

func (p *Pool) accept(r *result, work func()) error {
	p.mu.Lock()
	if closed := p.closed; closed || p.room == 0 {
		p.mu.Unlock()
		if r.releaseHolds(); closed {
			return ErrClosed
		}
		return ErrPoolFull
	}
	p.room--
	if s := r.sequence; s != nil {
		s.mu.Lock()
		s.results.Push(r)
		s.mu.Unlock()
	}
	p.queue <- work // there is a place for each unit of room
	p.mu.Unlock()
	return nil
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
	r.loop.io.Release()
}

func (p *Pool) makeRoom() {
	p.mu.Lock()
	p.room++
	p.mu.Unlock()
}
