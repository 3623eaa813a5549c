// Package optional finds a handler's optional methods.
package optional

// Find returns the handler, or else the nearest that it wraps, that implements T. It is
// goroutine-safe if the Unwrap methods are.
func Find[T any](handler any) (found T, ok bool) {
	found, ok = handler.(T)
	if wrapper, wraps := handler.(interface{ Unwrap() any }); wraps && !ok {
		return Find[T](wrapper.Unwrap())
	}
	return found, ok
}
