//go:build !giouring

package uring

import (
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	setupCQSize = 1 << 3
	offsetSQEs  = 0x10000000
)

// A driver is the thin layer that touches the ring's queues. The giouring build
// tag swaps it for another with the same methods.
type driver struct {
	fd       int
	features uint32

	rings, entries []byte // the mappings that the fields below point into
	sqHead, sqTail *atomic.Uint32
	sqFlags        *atomic.Uint32
	cqHead, cqTail *atomic.Uint32
	sqes           []sqe
	cqes           []cqe
	filled         uint32 // the tail, including entries not yet published
}

func openDriver(entries, flags uint32) (*driver, error) {
	p := params{flags: flags | setupCQSize, cqEntries: entries * completionsPerEntry}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(entries), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, os.NewSyscallError("io_uring_setup", errno)
	}
	d := &driver{fd: int(fd), features: p.features}
	if err := d.mapQueues(&p); err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), d.close())
	}
	return d, nil
}

func (d *driver) mapQueues(p *params) (err error) {
	const protection, sharing = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	size := max(p.sq.array+p.sqEntries*4, p.cq.cqes+p.cqEntries*uint32(unsafe.Sizeof(cqe{})))
	if d.rings, err = unix.Mmap(d.fd, 0, int(size), protection, sharing); err != nil {
		return err
	}
	if d.entries, err = unix.Mmap(d.fd, offsetSQEs, int(p.sqEntries)*int(unsafe.Sizeof(sqe{})), protection, sharing); err != nil {
		return err
	}
	word := func(offset uint32) *atomic.Uint32 { return &view[atomic.Uint32](d.rings[offset:], 1)[0] }
	d.sqHead, d.sqTail, d.sqFlags = word(p.sq.head), word(p.sq.tail), word(p.sq.flags)
	d.cqHead, d.cqTail = word(p.cq.head), word(p.cq.tail)
	d.sqes = view[sqe](d.entries, int(p.sqEntries))
	d.cqes = view[cqe](d.rings[p.cq.cqes:], int(p.cqEntries))
	order := view[uint32](d.rings[p.sq.array:], int(p.sqEntries))
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

// next returns a free submission entry with stale contents, or nil.
func (d *driver) next() *sqe {
	if int(d.filled-d.sqHead.Load()) == len(d.sqes) {
		return nil
	}
	d.filled++
	return &d.sqes[(d.filled-1)&uint32(len(d.sqes)-1)]
}

// needsEnter reports whether there are entries to submit, or completions that
// the kernel will post only when entered.
func (d *driver) needsEnter() bool {
	return d.filled != d.sqHead.Load() || d.sqFlags.Load()&(sqTaskrun|sqOverflow) != 0
}

// enter submits, and lets the kernel post completions. With a wait argument it
// blocks for the first one.
func (d *driver) enter(wait *waitArg, waitFlags uint32) (errno syscall.Errno) {
	d.sqTail.Store(d.filled)
	count := d.filled - d.sqHead.Load()
	if wait != nil {
		return sleepInRing(d.fd, count, waitFlags, wait)
	}
	_, _, errno = unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(d.fd), uintptr(count), 0, enterGetEvents, 0, 0)
	return errno
}

// reap passes each posted completion to take, and frees its entry.
func (d *driver) reap(take func(cqe)) {
	head, tail := d.cqHead.Load(), d.cqTail.Load()
	if head == tail {
		return
	}
	for ; head != tail; head++ {
		take(d.cqes[head&uint32(len(d.cqes)-1)])
	}
	d.cqHead.Store(tail)
}

func (d *driver) close() (err error) {
	for _, mapping := range [][]byte{d.rings, d.entries} {
		if mapping != nil {
			err = errors.Join(err, unix.Munmap(mapping))
		}
	}
	return errors.Join(err, unix.Close(d.fd))
}
