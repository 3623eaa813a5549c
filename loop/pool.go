package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"sync"

	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/loopio"
)

// ErrPoolFull means that a pool already has as much work as it may hold.
var ErrPoolFull = errors.New("loop: worker pool is full")

// PoolConfig configures a pool. The zero value works.
type PoolConfig struct {
	// Workers is the most goroutines that run work at once. The default, GOMAXPROCS,
	// suits work that computes. For work that waits, such as a query, set it to how
	// many may wait at once: a high bound costs nothing while it is not used.
	Workers int
	// QueueSize is how much more work may wait, for a worker or for its result to
	// be delivered. The default is 4,096.
	QueueSize int
}

// A Pool runs heavy or blocking work off the loops. It starts a worker when there
// is work for one, and the worker ends when there is no more. See [Submit].
type Pool struct {
	maxWorkers, queueSize int
	done                  chan struct{} // closed once the pool is, and has no worker

	mu       sync.Mutex
	queue    fifo.Queue[func()]
	workers  int
	accepted int // work whose result has not been delivered
	closed   bool
}

// NewPool returns a pool.
func NewPool(config PoolConfig) (*Pool, error) {
	if config.Workers < 0 || config.QueueSize < 0 {
		return nil, fmt.Errorf("loop: a pool cannot have %d workers and a queue of %d", config.Workers, config.QueueSize)
	}
	return &Pool{
		maxWorkers: cmp.Or(config.Workers, runtime.GOMAXPROCS(0)),
		queueSize:  cmp.Or(config.QueueSize, 4096),
		done:       make(chan struct{}),
	}, nil
}

func (p *Pool) accept(r *result, work func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return ErrClosed
	case p.accepted-p.maxWorkers >= p.queueSize:
		return ErrPoolFull
	}
	p.accepted++
	if s := r.sequence; s != nil {
		s.mu.Lock()
		s.results.Push(r)
		s.mu.Unlock()
	}
	if p.queue.Push(work); p.workers < p.maxWorkers {
		p.workers++
		go p.serve()
	}
	return nil
}

func (p *Pool) serve() {
	pprof.SetGoroutineLabels(context.Background()) // or profiles would take it for the submitter's loop
	exited := true
	defer func() {
		if exited { // the work called runtime.Goexit
			go p.serve()
		}
	}()
	for work := p.next(); work != nil; work = p.next() {
		work()
	}
	exited = false
}

// next returns work for a worker, or counts it out and returns nil.
func (p *Pool) next() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queue.Len() > 0 {
		return p.queue.Pop()
	}
	if p.workers--; p.workers == 0 && p.closed {
		close(p.done)
	}
	return nil
}

func (p *Pool) makeRoom() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accepted--
}

// Shutdown refuses new work and waits until the accepted work has run, or ctx
// ends. On any loop's goroutine it does not wait. It is goroutine-safe.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.mu.Lock()
	if !p.closed && p.workers == 0 {
		close(p.done)
	}
	p.closed = true
	p.mu.Unlock()
	return loopio.AwaitShutdown(ctx, OnAnyLoop(), p.hasWorkLeft, p.done)
}

func (p *Pool) hasWorkLeft() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted > 0 && p.workers > 0 // the last worker may be on its way out
}
