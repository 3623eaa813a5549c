package transport

import (
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/sys"
)

// fileSlice bounds how long one sendfile holds the loop.
const fileSlice = 1 << 20

// From directWrite bytes up, a copy costs more than a system call of its own.
// directLimit bounds how long that call holds the connection's lock.
const (
	directWrite = 16 << 10
	directLimit = 256 << 10
)

// send hands the kernel whatever comes next: bytes, a file, or FIN. It reports
// whether a send is now queued with the backend.
func (c *Conn) send() (queued bool) {
	if c.at(awaitingRoom | backingOff | finSent) {
		return false
	}
	queue := &c.out
	if t := c.session(); t != nil {
		t.encrypt()
		queue = &t.wire
	}
	switch parts, file := c.gather(queue); {
	case len(parts) > 0:
		c.home.io.Backend().Send(c.socket, parts)
		return true
	case file != nil:
		if n, errno := sys.SendFile(c.socket.FD, file.FD, file.Offset, int(min(file.Size, fileSlice))); n == 0 && errno == 0 {
			c.fail(errShortFile)
		} else {
			c.sent(n, errno)
		}
	case c.at(finWanted) && !c.is(failed):
		c.sendFIN()
	}
	return false
}

func (c *Conn) gather(queue **buffer.Output) (parts [][]byte, file *buffer.File) {
	c.mu.Lock()
	if *queue != nil {
		parts, file = (*queue).Gather()
		c.loopSending = true
	}
	c.mu.Unlock()
	return parts, file
}

// sendDirectly lets a goroutine other than the loop send p itself, behind a little
// earlier output such as a header, and returns how much of p the kernel took. The
// caller holds c.mu, which keeps the order and keeps the socket open.
func (c *Conn) sendDirectly(p []byte) int {
	// TLS and the idle clock are the loop's, and on the loop a phase's writes share a send.
	if c.loopSending || c.is(unwritable) || c.session() != nil || c.home.options.IdleTimeout > 0 || c.home.loop.InLoop() {
		return 0
	}
	var earlier []byte
	if size := c.out.Len(); size > 0 {
		parts, _ := c.out.Gather()
		if len(parts) == 0 || int64(len(parts[0])) != size || size > directWrite {
			return 0
		}
		earlier = parts[0]
	}
	n, errno := sys.SendPair(c.socket.FD, earlier, p[:min(len(p), directLimit)])
	switch errno {
	case 0, syscall.EAGAIN, syscall.EINTR, syscall.ENOBUFS, syscall.ENOMEM: // the loop tries again
	default:
		// The kernel reports a reset only once, and a read would now find a clean EOF.
		c.markFailed(os.NewSyscallError("write", errno))
	}
	c.countSent(n)
	if c.out = c.out.Consume(int64(min(n, len(earlier)))); c.out == nil {
		c.out = buffer.NewOutput()
	}
	return max(n-len(earlier), 0)
}

func (c *Conn) countSent(n int) {
	if s := c.home.shard; s != nil {
		s.bytesOut.Add(uint64(n))
	}
}

func (c *Conn) sendFIN() {
	// With both directions done, closing the socket sends it.
	if c.steps |= finSent; !c.isFinished() {
		// A peer that has reset the stream is reported by the read, if one follows.
		if errno := sys.CloseWrite(c.socket.FD); errno != 0 && errno != syscall.ENOTCONN {
			c.failCall("shutdown", errno)
		}
	}
}

// sent takes the result of a send. After a short one the next says EAGAIN.
func (c *Conn) sent(n int, errno syscall.Errno) {
	if errno != 0 {
		c.sendFailed(errno)
		return
	}
	c.countSent(n)
	x := c.extras.Load()
	if x != nil {
		c.noteWrite(&x.clocks)
	}
	var more bool
	if x != nil && x.tls != nil {
		more = x.tls.sent(n)
	} else {
		more = c.consume(n)
	}
	if more || c.at(closeWhenDone|finWanted) {
		c.touch()
	}
}

func (c *Conn) sendFailed(errno syscall.Errno) {
	switch t := c.session(); {
	case errno == syscall.EAGAIN:
		c.steps |= awaitingRoom
		c.home.io.Backend().Start(backend.Writable, c.socket)
		c.updateClocks()
	case errno == syscall.EPIPE && t != nil && t.onlyNotifyLeft && c.at(peerFinished):
		c.steps |= finSent // a peer need not stay for our close_notify
		c.touch()
	default:
		c.ended("write", errno)
	}
}

// consume drops n bytes of output, and reports whether advance has more to do.
func (c *Conn) consume(n int) (more bool) {
	c.mu.Lock()
	c.out, c.loopSending = c.out.Consume(int64(n)), false
	c.charge(&c.outputCharge, c.out.Memory())
	if more = c.out != nil; c.is(unwritable) && c.out.Len() <= int64(c.home.options.LowWatermark) {
		c.setWritable(true)
		more = true
	}
	c.mu.Unlock()
	return more
}
