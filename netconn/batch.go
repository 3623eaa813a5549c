package netconn

import (
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// Sends cost less side by side on the loop than each between two pieces of a goroutine's work.
// But a Write that returns early could be lost at an exit, so only one kind does: a whole HTTP
// response that is written after its handler has returned, which no program can wait for except
// by closing the connection.

const (
	// crowd is how many other readers must be about to run for their replies to be worth waking a loop.
	crowd = 4
	// stuckLoop is how long a close waits for a loop.
	stuckLoop = 5 * time.Second
)

// A family is what the connections of one listener or dial share.
type family struct {
	network string       // as it was given, for errors
	woken   atomic.Int32 // readers that have their input, and have yet to run
}

// A batchState says whether a connection's next write may join a batch.
type batchState = uint32

const (
	batchNo      batchState = iota
	batchCrowded            // the request came in a crowd, and nothing has been written since
	batchYes                // and its handler has returned
)

// noteWoken is called by a reader that the loop has woken with input.
func (c *Conn) noteWoken() {
	state := batchNo
	if c.family.woken.Add(-1) >= crowd {
		state = batchCrowded
	}
	c.batch.Store(state)
}

func (c *Conn) allowBatch() { c.batch.CompareAndSwap(batchCrowded, batchYes) }

func (c *Conn) takeBatch() bool {
	return c.batch.Load() != batchNo && c.batch.Swap(batchNo) == batchYes
}

// awaitBatch comes before a close, and returns once the loop has offered the socket what is queued.
func (c *Conn) awaitBatch() {
	if c.raw.Unsent() == 0 || loop.OnAnyLoop() {
		return
	}
	m := marker{loopio.Of(c.raw.Loop()), make(chan struct{})}
	m.io.RequestFlush(m)
	select {
	case <-m.reached:
	case <-c.raw.Loop().Done():
	case <-time.After(stuckLoop):
	}
}

// A marker follows a connection's output through both of its loop's queues.
type marker struct {
	io      *loopio.IO
	reached chan struct{}
}

func (m marker) Flush()    { m.io.RequestTurn(m) }
func (m marker) TakeTurn() { close(m.reached) }
