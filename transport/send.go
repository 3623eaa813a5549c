package transport

import (
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/buffer"
)

const (
	// A backlog over bulkFrom bytes is sent in turns, and so is whatever a flush has beyond
	// flushLoad. Each send counts sendLoad on top of its bytes.
	bulkFrom  = 64 << 10
	flushLoad = 2 << 20
	sendLoad  = 4 << 10
	// fileTurn bounds one sendfile. To a peer that keeps up, twice as much is slower, and so is half.
	fileTurn = 256 << 10
)

// A sender is what the loop is doing about a connection's output.
type sender uint8

const (
	senderIdle    sender = iota
	senderQueued         // for its turn among the backlogs
	senderSending        // a Send is under way
	senderBlocked        // a Writable is under way
)

func (c *Conn) maySend() bool {
	s := c.status()
	return c.sender == senderIdle && s.write < writeShut && s.phase < phaseAborting && !c.isBackingOff()
}

// send hands over a small reply at once, and queues a backlog for its turn.
func (c *Conn) send() {
	if !c.maySend() {
		return
	}
	c.mu.Lock()
	size := c.out.Len() + c.layerOutput()
	c.mu.Unlock()
	if io := c.home.io; size > bulkFrom || size > 0 && io.FlushLoad > flushLoad {
		c.sender = senderQueued
		io.RequestTurn((*connOwner)(c))
	} else if size > 0 || c.status().write == writeFlushing {
		io.FlushLoad += size + sendLoad
		c.sendNext()
	}
}

// layerOutput returns what is on the wire besides Conn.out. The caller holds c.mu.
func (c *Conn) layerOutput() int64 {
	if wire := c.layer().wire(c); wire != &c.out {
		return (*wire).Len()
	}
	return 0
}

func (o *connOwner) TakeTurn() {
	c := (*Conn)(o)
	if c.sender = senderIdle; c.maySend() {
		c.sendNext()
	}
}

// sendNext hands the kernel whatever comes next: bytes, a file, or FIN.
func (c *Conn) sendNext() {
	layer := c.layer()
	mayEnd := layer.prepare(c)
	switch parts, file := c.gather(layer.wire(c)); {
	case len(parts) > 0:
		c.sender = senderSending
		c.home.io.Backend().Send(c.socket(), parts)
	case file != nil:
		n, errno := c.home.io.Network().SendFile(c.fd, file.File, file.Offset, int(min(file.Size, fileTurn)))
		if n == 0 && errno == 0 {
			c.abort(errShortFile)
		} else {
			c.sent(n, errno)
		}
	case mayEnd && c.status().write == writeFlushing && !c.status().failed():
		c.sendFIN()
	}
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

func (c *Conn) sendFIN() {
	if c.markShut(); c.status().finished() {
		return // closing the socket sends it
	}
	// A peer that has reset the stream is reported by the read, if one follows.
	if errno := c.home.io.Network().CloseWrite(c.fd); errno != 0 && errno != syscall.ENOTCONN {
		c.breakWrites(os.NewSyscallError("shutdown", errno))
	}
}

func (c *Conn) countSent(n int) {
	c.bytesOut.Add(uint64(n))
	if s := c.home.shard; s != nil {
		s.bytesOut.Add(uint64(n))
	}
}

// sent takes the result of a send. After a short one the next says EAGAIN.
func (c *Conn) sent(n int, errno syscall.Errno) {
	c.sender = senderIdle
	switch s := c.status(); {
	case errno == 0:
		c.countSent(n)
		c.noteWrite()
		if c.layer().sent(c, n); s.phase != phaseOpen || s.write != writeOpen || c.drain == drainDue {
			c.touch()
		}
	case errno == syscall.EAGAIN:
		c.awaitRoom()
	case errno == syscall.EPIPE && s.write == writeFlushing && s.read != readOpen && c.layer().farewellSize() > 0:
		c.markShut() // a peer need not stay for it
	default:
		if err := c.judge("write", errno); err != nil {
			c.breakWrites(err)
		}
	}
}

func (c *Conn) awaitRoom() {
	c.sender = senderBlocked
	c.home.io.Backend().Start(backend.Writable, c.socket())
	c.touch()
	c.mu.Lock()
	c.refused = true
	c.unlockAndCharge()
}

// consume drops n bytes of the handler's output, which the socket or a layer has taken.
func (c *Conn) consume(n int) {
	c.noteAnswer()
	c.mu.Lock()
	c.out, c.loopSending = c.out.Consume(int64(n)), false
	if c.noteRoom(); c.out != nil {
		c.touch()
	}
	c.unlockAndCharge()
}

// noteRoom records that output has fallen to the low watermark. The caller holds c.mu.
func (c *Conn) noteRoom() {
	if c.awaitsEmpty() {
		if c.out.Len()+c.layerOutput() > 0 {
			return
		}
		c.needExtras().awaitsEmpty = false
	}
	if c.status().pressure != pressureNone && c.out.Len() <= int64(c.home.options.LowWatermark) {
		c.setWritable(true)
		c.touch()
	}
}

// dropOutput discards what can no longer be sent. The caller holds c.mu, and no send is
// under way.
func (c *Conn) dropOutput() {
	wire := c.layer().wire(c)
	*wire = (*wire).Discard()
	c.out = c.out.Discard()
	c.noteRoom()
	c.charge()
}
