// Package epoll implements [backend.Backend] on epoll.
//
// It makes each system call when the descriptor is ready, and reads into one
// buffer that stays in cache. Its goroutine is not tied to a thread and sleeps
// in Go's own poller, so a sleeping loop holds no processor.
package epoll
