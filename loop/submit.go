package loop

import (
	"sync"
	"sync/atomic"

	"github.com/fairloop/fairloop/internal/mpsc"
)

// Execute queues a task, also when called on the loop. If one call returns before
// another starts, its task runs first. A task is either refused, with
// [ErrQueueFull] or [ErrClosed], or run exactly once. It is goroutine-safe.
//
// On a loop's goroutine it never waits. Elsewhere it waits for room if
// Config.WaitWhenFull is set, and while tasks come one at a time from a caller that
// awaits each, it may poll for up to Config.Spin until the task has run.
func (l *Loop) Execute(task func()) error { return l.submit(&l.tasks, task, submitPlain) }

// ExecuteLazy is like Execute, but leaves a sleeping loop asleep unless the queue
// is half full. The task runs, in order, once the loop has other work. It waits
// only for room, with Config.WaitWhenFull, and is goroutine-safe.
func (l *Loop) ExecuteLazy(task func()) error { return l.submit(&l.tasks, task, submitLazy) }

// ExecuteTail queues a task for the end of the round, after the task phase and
// whatever its budget. One queued by a tail task waits for the next round. It waits
// only for room, with Config.WaitWhenFull, and is goroutine-safe.
func (l *Loop) ExecuteTail(task func()) error { return l.submit(&l.tails, task, submitPlain) }

// Dispatch runs task at once when called on the loop, and is Execute otherwise,
// which can wait. It is goroutine-safe.
func (l *Loop) Dispatch(task func()) error {
	if task == nil || !l.InLoop() {
		return l.Execute(task)
	}
	task()
	return nil
}

type submitMode uint8

const (
	submitPlain submitMode = iota
	submitLazy
	// submitAwaited keeps a task from Config.OnReject, which could drop it and
	// leave its caller waiting, or run it off the loop.
	submitAwaited
)

func (l *Loop) submit(queue *mpsc.Queue, task func(), mode submitMode) error {
	if task == nil {
		return ErrNilTask
	}
	lazy := mode == submitLazy
	if status := queue.Push(task, lazy); status != mpsc.Pushed {
		if status == mpsc.Full && l.config.WaitWhenFull && !OnAnyLoop() {
			status = l.full.pushWhenRoom(queue, task, lazy)
		}
		if status != mpsc.Pushed {
			return l.refuse(status, task, mode)
		}
	}
	if l.State() != Running {
		l.extendQuiet()
	}
	if l.gate.Asleep() && (!lazy || queue.HalfFull()) {
		l.wake()
	}
	if l.lingerer.Wanted() && !lazy && queue == &l.tasks {
		l.linger()
	}
	return nil
}

func (l *Loop) refuse(status mpsc.Status, task func(), mode submitMode) error {
	if status == mpsc.Closed {
		return ErrClosed
	}
	l.full.rejections.Add(1)
	if l.config.OnReject != nil && mode != submitAwaited {
		return l.config.OnReject(task)
	}
	return ErrQueueFull
}

// fullQueue is what submitters share while a queue is at its bound.
type fullQueue struct {
	mu         sync.Mutex
	room       sync.Cond
	waiters    atomic.Int32
	rejections atomic.Uint64
}

func (f *fullQueue) pushWhenRoom(queue *mpsc.Queue, task func(), lazy bool) mpsc.Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.waiters.Add(1)
	defer f.waiters.Add(-1)
	for {
		if status := queue.Push(task, lazy); status != mpsc.Full {
			return status
		}
		f.room.Wait()
	}
}

func (f *fullQueue) announceRoom() {
	if f.waiters.Load() > 0 {
		f.mu.Lock()
		f.room.Broadcast()
		f.mu.Unlock()
	}
}

func (io *ioState) Post(task func()) error {
	err := io.PostLazy(task)
	if err == nil {
		io.loop.wake()
	}
	return err
}

func (io *ioState) PostLazy(task func()) error {
	if l := io.loop; !l.posts.put(queuedJob{l.tasks.Tail(), posted(task)}) {
		return ErrClosed
	}
	return nil
}

type posted func()

func (p posted) run(l *Loop) (again bool) {
	l.guard(p)
	return false
}
