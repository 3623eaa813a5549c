// Package sys holds the system calls that the backends and their networks share.
//
// Calls that cannot wait bypass the Go scheduler, which saves its bookkeeping
// and leaves its monitor thread asleep. Errors are bare errnos, so the hot path
// does not allocate. Functions are goroutine-safe, and methods are not.
//
// A pointer for the kernel becomes a uintptr within the call's own arguments, which keeps
// its memory alive and in place, and the kernel is done with it when the call returns. Any
// other use of package unsafe says why it is sound.
package sys

import "syscall"

// KeepAliveProbes is how many unanswered probes end a connection, as in package net.
const KeepAliveProbes = 9

// Control calls fn with a descriptor that Go owns, and returns the error of either.
func Control(raw syscall.RawConn, fn func(fd uintptr) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = fn(fd) }); closed != nil {
		return closed
	}
	return err
}
