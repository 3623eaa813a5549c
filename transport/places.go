package transport

import (
	"context"
	"runtime"
	"time"
)

// processorLease is about the longest step of a handshake. One that takes longer is probably
// waiting in a callback, and needs no processor.
const processorLease = 2 * time.Millisecond

// places bound the handshakes that are computing. A loop waits behind every goroutine that can
// run, so of those only one for each processor begins at a time.
type places struct{ all, processors chan struct{} }

func newPlaces(limit int) *places {
	return &places{make(chan struct{}, limit), make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// take waits for a place, and returns nil if ctx ends first. It tells when a wait begins and
// ends. It is goroutine-safe.
func (p *places) take(ctx context.Context, tell func(queued bool)) (leave func()) {
	if !enter(ctx, p.all, tell) {
		return nil
	}
	if !enter(ctx, p.processors, tell) {
		<-p.all
		return nil
	}
	lease := time.AfterFunc(processorLease, func() { <-p.processors })
	return func() {
		if lease.Stop() {
			<-p.processors
		}
		<-p.all
	}
}

func enter(ctx context.Context, room chan<- struct{}, tell func(queued bool)) bool {
	select {
	case room <- struct{}{}:
		return true
	default:
	}
	tell(true)
	defer tell(false)
	select {
	case room <- struct{}{}:
		runtime.Gosched() // or else handshakes would pass their processor on to each other
		return true
	case <-ctx.Done():
		return false
	}
}
