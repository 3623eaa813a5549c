//go:build unix

package portable

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxRefusedWait bounds the pause between looks at a socket that the runtime will not wait for.
const maxRefusedWait = 32 * time.Millisecond

// A rawPoller is the pollable of a descriptor. Only the backend closes that, and after its
// last call, so a call need not go through package net.
type rawPoller struct {
	raw               syscall.RawConn
	fd                int
	isIP              bool
	canRead, canWrite func(uintptr) bool // bound once, so that a wait does not allocate
}

func newRawPoller(raw syscall.RawConn, isIP bool) (*rawPoller, error) {
	p := &rawPoller{raw: raw, isIP: isIP}
	p.canRead = func(uintptr) bool { return p.Ready(false) }
	p.canWrite = func(uintptr) bool { return p.Ready(true) }
	return p, raw.Control(func(fd uintptr) { p.fd = int(fd) })
}

func (p *rawPoller) Ready(write bool) bool {
	found := poll(p.fd, write)
	for found&unix.POLLERR != 0 && p.isIP && discardReports(p.fd) {
		found = poll(p.fd, write)
	}
	return found != 0
}

// Await falls back on looking, since the runtime refuses to wait from an event that was
// only an error until the next one. An entry in the error queue is such an event.
func (p *rawPoller) Await(write bool) {
	for pause := time.Millisecond; p.park(write) != nil && !p.isOver(write); pause = min(2*pause, maxRefusedWait) {
		time.Sleep(pause)
	}
}

func (p *rawPoller) park(write bool) error {
	if write {
		return p.raw.Write(p.canWrite)
	}
	return p.raw.Read(p.canRead)
}

// isOver reports whether the socket is ready or closed.
func (p *rawPoller) isOver(write bool) bool {
	ready := false
	return p.raw.Control(func(uintptr) { ready = p.Ready(write) }) != nil || ready
}

// poll returns a descriptor's events. Unlike a peek it leaves a pending error for the read.
func poll(fd int, write bool) int {
	target := [1]unix.PollFd{pollFor(fd, write)}
	for {
		switch _, err := unix.Poll(target[:], 0); {
		case err == nil:
			return int(target[0].Revents)
		case !errors.Is(err, unix.EINTR):
			return unix.POLLIN | unix.POLLOUT // the call itself will tell
		}
	}
}

func pollFor(fd int, write bool) unix.PollFd {
	if write {
		return unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT}
	}
	return unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
}

// hasRawClient also undoes what any process with a copy of the socket can do: make it blocking.
func hasRawClient(raw syscall.RawConn) (ready bool) {
	_ = raw.Control(func(fd uintptr) { // a closed listener has no client
		_ = unix.SetNonblock(int(fd), true)
		ready = poll(int(fd), false) != 0
	})
	return ready
}
