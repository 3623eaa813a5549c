// Package pace decides how a loop shares its processor: when to let other
// goroutines run, and when it or a submitter should spin rather than sleep.
package pace

import (
	"errors"
	"os"
	"runtime"
	"runtime/metrics"
	"syscall"
	"time"
)

const (
	// A busy loop looks for waiting goroutines at the first interval while it
	// keeps finding some, and otherwise at the second.
	sharedInterval = 100 * time.Microsecond
	aloneInterval  = time.Millisecond
	// patience is how many fruitless looks make the loop think itself alone.
	patience = 16
)

// A Yielder gives up the loop's processor, but only if someone wants it: on a
// locked thread a yield costs two context switches, wanted or not. No method is
// goroutine-safe.
type Yielder struct {
	samples [3]metrics.Sample
	company int // looks left before the loop counts as alone
	next    time.Duration
	nextNap time.Duration

	reader, writer *os.File
	conn           syscall.RawConn
	onReadable     func(uintptr) bool
	parked         bool
	token          [1]byte
}

// Open prepares a zero Yielder.
func (y *Yielder) Open() (err error) {
	y.samples[0].Name = "/sched/goroutines/runnable:goroutines"
	y.samples[1].Name = "/sched/goroutines/running:goroutines"
	y.samples[2].Name = "/sched/gomaxprocs:threads"
	if y.reader, y.writer, err = os.Pipe(); err != nil {
		return err
	}
	y.onReadable = y.park
	if y.conn, err = y.reader.SyscallConn(); err != nil {
		return errors.Join(err, y.Close())
	}
	return nil
}

// Close frees the descriptors.
func (y *Yielder) Close() error { return errors.Join(y.reader.Close(), y.writer.Close()) }

// InCompany reports whether other goroutines have lately been waiting to run.
func (y *Yielder) InCompany() bool { return y.company > 0 }

// ExpectCompany makes InCompany true, as finding a waiting goroutine does.
func (y *Yielder) ExpectCompany() { y.company = patience }

// Wanted reports whether a goroutine is waiting for a processor. One that the loop
// has just readied waits on the loop's own.
func (y *Yielder) Wanted() bool {
	metrics.Read(y.samples[:1])
	if y.samples[0].Value.Uint64() == 0 {
		y.company = max(y.company-1, 0)
		return false
	}
	y.ExpectCompany()
	return true
}

// Due reports whether a busy loop should call Breathe.
func (y *Yielder) Due(now time.Duration) bool { return now >= y.next }

// Slept takes a sleep off the time that the loop has been busy.
func (y *Yielder) Slept(d time.Duration) {
	y.next += d
	y.nextNap += d
}

// Breathe lets the rest of the program run beside a busy loop.
func (y *Yielder) Breathe(now time.Duration) {
	if y.Wanted() {
		runtime.Gosched()
	}
	if y.next = now + aloneInterval; y.InCompany() {
		y.next = now + sharedInterval
	}
	if now < y.nextNap {
		return
	}
	y.nextNap = now + aloneInterval
	metrics.Read(y.samples[:])
	if y.samples[0].Value.Uint64() == 0 && y.samples[1].Value.Uint64() >= y.samples[2].Value.Uint64() {
		y.nap()
	}
}

// nap makes the runtime poll the network and run its timers. It does so only on
// a processor with nothing to run, or every 10 ms, and a goroutine that merely
// yields is still something to run. So this waits on a pipe that is ready.
func (y *Yielder) nap() {
	y.parked = false
	if y.conn.Read(y.onReadable) == nil && y.parked {
		_, _ = y.reader.Read(y.token[:]) // a byte left behind changes nothing
	}
}

func (y *Yielder) park(uintptr) (done bool) {
	if y.parked {
		return true
	}
	_, err := y.writer.Write(y.token[:])
	y.parked = err == nil
	return !y.parked
}
