package epoll

import (
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/sys"
)

const (
	failureEvents = unix.EPOLLERR | unix.EPOLLHUP
	// A read stops short of a hang-up or an urgent byte, and no new edge follows.
	boundaryEvents = unix.EPOLLRDHUP | unix.EPOLLPRI
	inputEvents    = unix.EPOLLIN | boundaryEvents
)

// A socket is watched edge-triggered, and remembers the edges it has seen.
type socket struct {
	fd        int32
	watched   uint16  // the epoll events asked for; zero before registration
	active    ops.Set // operations under way
	ready     ops.Set // operations that would not block
	unix      bool
	lent      bool
	queued    bool // in the ready queue
	readToEnd bool // a short read does not prove the socket empty
}

func (k *socket) runnable() ops.Set { return k.active & k.ready }

func (k *socket) can(op backend.Op) bool { return k.runnable().Has(op) }

func (k *socket) read(p []byte) (int, syscall.Errno) {
	if !k.unix {
		return sys.Receive(k.fd, p)
	}
	n, stoppedEarly, errno := sys.ReceiveUnix(k.fd, p)
	k.readToEnd = k.readToEnd || stoppedEarly
	return n, errno
}

// watch makes sure that an edge comes when op can advance.
func (k *socket) watch(p *poller, op backend.Op, slot uint32) syscall.Errno {
	// After Readable or Writable the owner does the I/O, so the backend cannot know whether
	// that used up the last edge. The kernel has to look again.
	switch op {
	case backend.Writable:
		k.ready &^= ops.Of(op)
		return k.register(p, k.watched|unix.EPOLLOUT, slot)
	case backend.Readable:
		if k.checkReadable(p); k.can(op) {
			return 0
		}
	default:
	}
	if k.watched&inputEvents != 0 {
		return 0
	}
	return k.register(p, k.watched|inputEvents, slot)
}

// checkReadable asks the kernel whether there is input. A lent socket that has some leaves
// the epoll set: it needs no edge, and in the set each of its datagrams takes the set's lock.
func (k *socket) checkReadable(p *poller) {
	k.ready &^= ops.Of(backend.Readable)
	if sys.Poll(k.fd, unix.POLLIN) != 0 {
		k.ready |= ops.Of(backend.Readable)
		if k.lent && k.active == ops.Of(backend.Readable) {
			k.unregister(p)
		}
	}
}

func (k *socket) unregister(p *poller) {
	if k.watched != 0 && p.control(unix.EPOLL_CTL_DEL, k.fd, 0, 0) == 0 {
		k.watched = 0
	}
}

func (k *socket) register(p *poller, events uint16, slot uint32) syscall.Errno {
	action := unix.EPOLL_CTL_MOD
	if k.watched == 0 {
		action = unix.EPOLL_CTL_ADD
	}
	// EPOLLERR is always reported. Naming it keeps watched above zero.
	events |= unix.EPOLLERR
	errno := p.control(action, k.fd, uint32(events)|unix.EPOLLET, int32(slot))
	if errno == 0 {
		k.watched = events
	}
	return errno
}

// notice records the events of one edge.
func (k *socket) notice(p *poller, events, slot uint32) {
	if events&failureEvents == unix.EPOLLERR && !k.unix && !k.lent {
		sys.DiscardReports(k.fd)
	}
	if events&(inputEvents|failureEvents) != 0 {
		k.ready |= ops.Input
	}
	if events&(boundaryEvents|failureEvents) != 0 {
		k.readToEnd = true
	}
	if k.active.Has(backend.Writable) {
		if events&(unix.EPOLLOUT|failureEvents) != 0 {
			k.ready |= ops.Of(backend.Writable)
		}
	} else if events == unix.EPOLLOUT {
		// A Unix socket raises this edge at every read by its peer. If the call
		// fails, the next such edge tries again.
		_ = k.register(p, k.watched&^unix.EPOLLOUT, slot)
	}
}
