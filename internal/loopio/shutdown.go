package loopio

import "context"

// AwaitShutdown is the second half of every Shutdown method. It waits until each of done is
// closed. If ctx ends first it calls abort, and returns ctx.Err() if that found anything left.
//
// A loop must not wait, so with onLoop it returns nil at once, and a goroutine keeps the
// deadline. It is goroutine-safe.
func AwaitShutdown(ctx context.Context, onLoop bool, abort func() (anyLeft bool), done ...<-chan struct{}) error {
	if onLoop {
		go func() { _ = AwaitShutdown(ctx, false, abort, done...) }() // nobody is left to tell
		return nil
	}
	for _, ended := range done {
		select {
		case <-ended:
		case <-ctx.Done():
			if abort() {
				return ctx.Err()
			}
			return nil
		}
	}
	return nil
}
