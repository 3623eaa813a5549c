package pace

import (
	"runtime"
	"time"
)

const (
	// A busy loop yields after sharedSlice while it keeps finding goroutines that
	// wait, and after aloneSlice once it has found none for patience times.
	sharedSlice = 100 * time.Microsecond
	aloneSlice  = 500 * time.Microsecond
	patience    = 16
	// longestSlice is the most that the runtime lets a busy goroutine run.
	longestSlice = 20 * time.Millisecond
	// A sleep that lasts this long has surely given the processor away.
	realSleep = 50 * time.Microsecond
)

// A Yielder shares a busy loop's processor with other goroutines. Its times are
// readings of the loop's clock. The zero value works, but only yields and does not
// have the network polled. No method is goroutine-safe.
type Yielder struct {
	left     time.Duration // of the loop's slice
	last     time.Duration // when left was brought up to date
	nextPoll time.Duration
	waiting  sighting // of goroutines that could run
	readied  sighting // of goroutines that a poll of the network woke
	long     bool     // the others took long slices, and so does the loop
	poller   poller
}

// Open lets the Yielder have the network polled, which takes two descriptors.
func (y *Yielder) Open() error { return y.poller.open() }

// Close frees the descriptors.
func (y *Yielder) Close() error { return y.poller.close() }

// RouseRuntime makes sure that the runtime can preempt the caller. Its monitor
// sleeps while the process is idle, and raw system calls do not wake it.
func (y *Yielder) RouseRuntime() { y.poller.touch() }

// Due reports whether the loop has used up its slice. A long gap between two calls
// counts little, since the runtime may have preempted the loop in it.
func (y *Yielder) Due(now time.Duration) bool {
	y.left -= min(now-y.last, 2*aloneSlice)
	y.last = now
	return y.left <= 0
}

// Slept takes a sleep that has just ended off the time that the loop was busy.
func (y *Yielder) Slept(d time.Duration) {
	if y.last += d; d >= realSleep {
		y.left, y.long = y.shortSlice(), false
	}
}

func (y *Yielder) shortSlice() time.Duration { return max(y.waiting, y.readied).slice() }

// A sighting counts the looks that are left until the loop takes itself to be alone.
type sighting int

func (s *sighting) note(found bool) {
	if *s = max(*s-1, 0); found {
		*s = patience
	}
}

// slice returns the time until the next look.
func (s sighting) slice() time.Duration {
	if s > 0 {
		return sharedSlice
	}
	return aloneSlice
}

// Yield lets other goroutines run, if any may want to, and begins the next slice.
// It calls clock once they have.
func (y *Yielder) Yield(clock func() time.Duration) {
	start, others := y.last, countGoroutines()
	y.waiting.note(others.waiting > 0)
	// An idle processor polls the network by itself. Beside goroutines that never
	// wait, nothing would until the runtime's monitor does.
	crowded := y.long && others.waiting > 0
	polled := others.running >= others.processors && start >= y.nextPoll && !crowded && y.poller.poll()
	// The goroutines that a poll readies may be behind the loop.
	readied := polled && countGoroutines().waiting > 0
	if readied || !polled && others.waiting > 0 {
		runtime.Gosched()
	}
	if y.last = clock(); polled {
		y.readied.note(readied)
		y.nextPoll = y.last + y.readied.slice() - sharedSlice
	}
	// The loop's next slice is what each of the others took. It is a little less,
	// or loops that share a processor would outbid each other.
	each := (y.last - start) / time.Duration(max(others.waiting/others.processors, 1))
	if y.long = each > 4*aloneSlice; y.long {
		y.left = min(each-2*aloneSlice, longestSlice)
	} else {
		y.left = y.shortSlice()
	}
}
