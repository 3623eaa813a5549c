package kernel

import (
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// An offload lets the kernel join a peer's datagrams into one message, by UDP_GRO.
//
// The option holds for every copy of the socket, and a reader that does not know of it
// would take such a message for one datagram. So it ends when a copy is made.
type offload struct {
	mu           sync.Mutex
	on, stopping bool
}

func setOffload(fd int32, value int) bool {
	return unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, value) == nil
}

func (o *offload) start(fd int32) { o.on = setOffload(fd, 1) }

func (o *offload) stop(fd int32) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopping = true
	o.stopIfEmpty(fd)
}

func (o *offload) receive(fd int32, datagrams *sys.Datagrams) ([]backend.Datagram, syscall.Errno) {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer o.stopIfEmpty(fd)
	return datagrams.Receive()
}

// stopIfEmpty leaves the option on while messages are queued, since without it the kernel
// no longer says where to split them. It looks again for one that has come in between.
func (o *offload) stopIfEmpty(fd int32) {
	if o.on && o.stopping && !sys.Readable(fd) && setOffload(fd, 0) {
		o.on = sys.Readable(fd) && setOffload(fd, 1)
	}
}
