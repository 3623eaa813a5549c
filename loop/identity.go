package loop

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/petermattis/goid"

	"github.com/fairloop/fairloop/internal/race"
)

// goroutines holds every running loop, by the identity of its goroutine.
var goroutines sync.Map

// InLoop reports whether the caller is this loop's goroutine. It is goroutine-safe.
func (l *Loop) InLoop() bool { return goid.Get() == l.goroutine }

// OnAnyLoop reports whether the caller is some loop's goroutine, where a call that
// waits must return [ErrWouldBlock] instead.
func OnAnyLoop() bool { return currentLoop() != nil }

func currentLoop() *Loop {
	value, _ := goroutines.Load(goid.Get())
	l, _ := value.(*Loop)
	return l
}

// mustBeInLoop panics off the loop, in builds with the race detector. That detector
// would see the mistake only if the loop touched the same memory at about that time.
func (l *Loop) mustBeInLoop(method string) {
	if race.Enabled && !l.InLoop() {
		panic("loop: " + method + " was called off its loop; hand the call over with Execute")
	}
}

// checkIdentityOnce runs on the first loop's goroutine. Package goid reads a field
// of the runtime's own, which a new release of Go may move.
var checkIdentityOnce = sync.OnceValue(func() error { return checkIdentity(goid.Get) })

func checkIdentity(identify func() int64) error {
	var want int64
	header := make([]byte, 64)
	if _, err := fmt.Sscanf(string(header[:runtime.Stack(header, false)]), "goroutine %d", &want); err != nil {
		return fmt.Errorf("loop: cannot find the goroutine's number in a stack trace of %s: %w", runtime.Version(), err)
	}
	if got := identify(); got != want {
		return fmt.Errorf("loop: package goid takes goroutine %d for %d on %s; update it with: go get github.com/petermattis/goid@latest",
			want, got, runtime.Version())
	}
	return nil
}
