//go:build giouring

package uring

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"github.com/pawelgaczynski/giouring"
)

// A driver touches the ring's queues through giouring. The backend still fills
// the entries, since giouring's Prepare methods leave a reused entry's flags set.
// The casts rest on layouts that a test compares.
type driver struct {
	fd       int
	features uint32

	ring   *giouring.Ring
	peeked [1]*giouring.CompletionQueueEvent
}

func openDriver(entries, flags uint32) (*driver, error) {
	// giouring.Params has no exported fields.
	p := &params{flags: flags | giouring.SetupCQSize, cqEntries: entries * completionsPerEntry}
	ring := giouring.NewRing()
	if err := ring.QueueInitParams(entries, (*giouring.Params)(unsafe.Pointer(p))); err != nil {
		return nil, os.NewSyscallError("io_uring_setup", err)
	}
	return &driver{fd: ring.RingFd(), features: p.features, ring: ring}, nil
}

// next returns a free submission entry with stale contents, or nil.
func (d *driver) next() *sqe { return (*sqe)(unsafe.Pointer(d.ring.GetSQE())) }

// needsEnter reports whether there are entries to submit or completions to reap.
// giouring hides the flag for deferred completions, but a peek acts on it.
func (d *driver) needsEnter() bool {
	return d.ring.SQReady() > 0 || d.ring.PeekBatchCQE(d.peeked[:]) > 0
}

// enter submits, and lets the kernel post completions. With a wait argument it
// blocks for the first one.
func (d *driver) enter(wait *waitArg, waitFlags uint32) (errno syscall.Errno) {
	var err error
	if d.ring.SQReady() > 0 || wait == nil && d.ring.CQReady() == 0 {
		_, err = d.ring.SubmitAndGetEvents()
	}
	if err == nil && wait != nil {
		return sleepInRing(d.fd, 0, waitFlags, wait) // giouring's own waits keep the processor
	}
	if err == nil {
		return 0
	}
	errno, _ = errors.AsType[syscall.Errno](err) // it returns no other kind
	return errno
}

// reap passes each posted completion to take, and frees its entry.
func (d *driver) reap(take func(cqe)) {
	var count uint32
	d.ring.ForEachCQE(func(c *giouring.CompletionQueueEvent) {
		take(cqe{userData: c.UserData, res: c.Res, flags: c.Flags})
		count++
	})
	d.ring.CQAdvance(count)
}

func (d *driver) close() error {
	d.ring.QueueExit()
	return nil
}
