// Package wakeup is the handshake between a loop that sleeps and the goroutines
// that give it work.
//
// The loop announces its sleep and then looks for work once more. A producer
// publishes its work and then looks for that announcement. Go's atomics are
// sequentially consistent, so at least one of them sees the other.
package wakeup

import (
	"runtime"
	"sync/atomic"
)

// A Gate is the state of one loop's handshake. The zero value is awake.
type Gate struct {
	asleep  atomic.Bool   // a producer that clears it must then wake the loop
	sent    atomic.Uint64 // wakes made
	claimed uint64        // times that the loop found it cleared: wakes made or under way
}

// Asleep reports whether the loop needs a wake. It is goroutine-safe.
func (g *Gate) Asleep() bool { return g.asleep.Load() }

// Wake calls wake if the loop sleeps and no other caller has done so for this
// sleep. Call it after publishing work. It is goroutine-safe.
func (g *Gate) Wake(wake func()) {
	if g.asleep.Load() && g.asleep.CompareAndSwap(true, false) {
		wake()
		g.sent.Add(1)
	}
}

// Sleep calls block unless hasWork is true. Only the loop calls it.
func (g *Gate) Sleep(hasWork func() bool, block func()) {
	g.asleep.Store(true)
	if !hasWork() {
		block()
	}
	if !g.asleep.Swap(false) {
		g.claimed++
	}
}

// Settle returns once no wake is under way, so that what it writes to can be
// closed. Only the loop calls it.
func (g *Gate) Settle() {
	for g.sent.Load() != g.claimed {
		runtime.Gosched()
	}
}

// Sent returns the number of wakes made. It is goroutine-safe.
func (g *Gate) Sent() uint64 { return g.sent.Load() }
