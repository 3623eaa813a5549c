// Package kernel is the [backend.Network] of Linux's own descriptors, which the uring and
// epoll backends share. Any backend that works on such descriptors can return it.
package kernel
