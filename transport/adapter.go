package transport

import (
	"cmp"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

// This file serves adapters, such as netconn, whose callers wait as they would on a socket.

const (
	// sendNowLimit bounds one call, which holds the connection's lock.
	sendNowLimit = 2 << 20
	// queueLimit is three TLS records, which share a block of 64 KiB.
	queueLimit = 3 * recordSize
)

// SendNow hands the kernel the front of p, from the caller's goroutine and with no copy, and
// returns how much it took. If that is nothing, the connection is not writable until there
// is room. Under TLS or behind earlier output it queues a piece instead, and the connection
// is not writable until the kernel has that. Input goes on either way.
//
// It never waits, and is goroutine-safe.
func (c *Conn) SendNow(p []byte) (int, error) {
	c.mu.Lock()
	if err := c.whyNotWritable(); err != nil || len(p) == 0 || !c.Writable() {
		c.mu.Unlock()
		return 0, err
	}
	if c.hasSocketToItself() {
		n, errno := c.home.io.Network().SendNow(c.fd, p[:min(len(p), sendNowLimit)], nil)
		if errno != syscall.ENOBUFS && errno != syscall.ENOMEM { // the loop knows how to wait those out
			defer c.mu.Unlock()
			return n, c.sentNow("write", n, errno)
		}
	}
	c.mu.Unlock()
	p = p[:min(len(p), queueLimit, c.home.options.MaxOutput)]
	if err := c.beginWrite(len(p), false); err != nil {
		return 0, err
	}
	c.out.Copy(p)
	c.awaitEmpty()
	return len(p), c.endWrite()
}

// SendFileNow is SendNow for up to length bytes of a regular file from offset, and goes on until
// the socket is full. It sends nothing more, with errors.ErrUnsupported, where the bytes have to be
// copied or the file has ended. It can wait for the disk, and is goroutine-safe, except against
// other writes.
func (c *Conn) SendFileNow(file *os.File, offset, length int64) (total int64, err error) {
	network := c.home.io.Network()
	kept, err := network.KeepFile(file)
	if err != nil {
		return 0, errors.ErrUnsupported
	}
	defer kept.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for err = c.whyNotWritable(); err == nil && total < length && c.Writable(); {
		if !c.hasSocketToItself() {
			return total, errors.ErrUnsupported
		}
		c.needExtras().lent = true
		c.mu.Unlock()
		n, errno := network.SendFile(c.fd, kept, offset+total, int(min(length-total, 1<<30)))
		c.mu.Lock()
		if c.needExtras().lent = false; c.status().write != writeOpen {
			c.touch()
		}
		if n == 0 && errno != syscall.EAGAIN && errno != syscall.EPIPE && errno != syscall.ECONNRESET && errno != syscall.ETIMEDOUT {
			return total, errors.ErrUnsupported // a copy will tell whether the file or the socket is at fault
		}
		total, err = total+int64(n), c.sentNow("sendfile", n, errno)
	}
	return total, err
}

// whyNotWritable returns nil unless writes have ended. The caller holds c.mu.
func (c *Conn) whyNotWritable() error {
	if c.status().write == writeOpen {
		return nil
	}
	return cmp.Or(c.causeLocked(), net.ErrClosed)
}

// hasSocketToItself reports whether bytes that go straight to the socket keep their order. The
// caller holds c.mu.
func (c *Conn) hasSocketToItself() bool { return c.out == nil && c.layer().wire(c) == &c.out }

// sentNow takes the result of a send by the caller, who holds c.mu.
func (c *Conn) sentNow(call string, n int, errno syscall.Errno) (err error) {
	switch c.countSent(n); {
	case errno == syscall.EAGAIN:
		c.awaitEmpty()
		c.touch()
	case isFatal(errno):
		// The kernel reports a reset only once, and a read would now find a clean EOF.
		err = os.NewSyscallError(call, errno)
		c.moveLocked(status{write: writeBroken}, err)
	case c.home.options.timesOutput():
		c.tellSent()
	}
	return err
}

// tellSent has the loop note a send that it did not make. It is goroutine-safe.
func (c *Conn) tellSent() {
	c.signals.Or(sentElsewhere)
	c.touch()
}

// awaitEmpty makes the connection unwritable until nothing is queued, and the socket has room.
// The caller holds c.mu, and calls touch.
func (c *Conn) awaitEmpty() {
	c.needExtras().awaitsEmpty = true
	c.setWritable(false)
}

// awaitsEmpty and isLent are for a caller that holds c.mu.
func (c *Conn) awaitsEmpty() bool {
	x := c.extras.Load()
	return x != nil && x.awaitsEmpty
}

func (c *Conn) isLent() bool {
	x := c.extras.Load()
	return x != nil && x.lent
}

// watchRoom starts or ends the wait for room of a connection that has nothing queued.
func (c *Conn) watchRoom() {
	c.mu.Lock()
	waits := c.awaitsEmpty() && c.hasSocketToItself()
	c.mu.Unlock()
	switch open := c.status().write == writeOpen; {
	case waits && open && c.maySend():
		c.awaitRoom()
	case waits && !open && c.sender == senderBlocked:
		c.home.io.Backend().Cancel(backend.Writable, c.socket()) // FIN needs no room
	}
}

// roomCame ends that wait.
func (c *Conn) roomCame() {
	c.mu.Lock()
	waited := c.awaitsEmpty() && c.hasSocketToItself()
	c.noteRoom()
	c.mu.Unlock()
	if waited {
		c.noteWrite()
	}
}

// SetReceiving stops or restarts reading from the socket. Unlike Pause, it lets through what
// is already on its way, for a handler that keeps input itself. It is goroutine-safe.
func (c *Conn) SetReceiving(receiving bool) {
	if receiving {
		c.pauses.And(^receivePause)
	} else {
		c.pauses.Or(receivePause)
	}
	c.touch()
}
