package looptest

import (
	"context"
	"runtime"
	"testing"
	"time"
)

// Patience is how long a test waits for something that must happen. Only a
// failing test waits that long, so it allows for a loaded or emulated machine.
var Patience = 30 * time.Second

// Context returns a context that ends after Patience, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Await returns the next value from c, or the zero value once c is closed.
func Await[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	timeout := time.NewTimer(Patience)
	defer timeout.Stop()
	select {
	case value = <-c:
	case <-timeout.C:
		t.Fatalf("nothing came within %v", Patience)
	}
	return value
}

// Until polls a condition that has no event to wait for. What completes the
// sentence "waiting until".
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !poll(holds) {
		t.Fatalf("gave up after %v of waiting until %s", Patience, what)
	}
}

func poll(holds func() bool) bool {
	const eagerTries = 20 // a sleep takes a millisecond however short it is
	for try, end := 0, time.Now().Add(Patience); !holds(); try++ {
		switch {
		case try < eagerTries:
			runtime.Gosched()
		case time.Now().After(end):
			return false
		default:
			time.Sleep(100 * time.Microsecond)
		}
	}
	return true
}
