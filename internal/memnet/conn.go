package memnet

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

const (
	// window is the default of what a TCP stream holds at each of its ends. A Unix
	// stream holds twice that, all of it at the sender.
	window = 64 << 10
	// A size that is asked for is doubled, as Linux does, and is at least this.
	minBuffer = 2304
)

func bufferSize(asked, fallback int) int {
	if asked == 0 {
		return fallback
	}
	return max(2*asked, minBuffer)
}

// A Conn is one end of a TCP or Unix stream.
type Conn struct {
	waiter
	end
}

// An end is the part of a Conn that outlives Network.TakeOver.
type end struct {
	peer          *Conn
	local, remote net.Addr
	unix          bool
	receiveBuffer int
	sendBuffer    int

	// inbound is what the peer has sent. Beyond receiveBuffer it is still in the peer's
	// send buffer, where a reset drops it.
	inbound bytes.Buffer
	small   []byte // inbound's memory while it holds little, so that every idle Conn costs the same
	// failure is reported once, by a write or behind the last input.
	failure syscall.Errno

	finSent, finReceived bool
	broken               bool // RST has arrived
	resets               bool // Close sends RST
}

func (n *Network) newConn(local net.Addr, options backend.Options) *Conn {
	c := &Conn{end: end{
		local: local, unix: local.Network() == "unix",
		receiveBuffer: bufferSize(options.ReceiveBuffer, window), sendBuffer: bufferSize(options.SendBuffer, window),
	}}
	if c.unix {
		c.receiveBuffer, c.sendBuffer = 0, bufferSize(options.SendBuffer, 2*window)
	}
	c.small = make([]byte, 128)
	c.changed.L, c.inbound = &n.mu, *bytes.NewBuffer(c.small[:0])
	return c
}

// LocalAddr is that of net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is that of net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

func (c *Conn) canRead() bool { return c.inbound.Len() > 0 || c.finReceived || c.broken }

func (c *Conn) canWrite() bool { return c.room() > 0 || c.finSent || c.broken || c.peer.closed }

func (c *Conn) room() int { return c.sendBuffer + c.peer.receiveBuffer - c.peer.inbound.Len() }

// Ready reports whether a read, or else a write, would return at once.
func (c *Conn) Ready(write bool) bool {
	defer c.lock().unlock()
	return c.closed || write && c.canWrite() || !write && c.canRead()
}

// Await returns when Ready would be true.
func (c *Conn) Await(write bool) {
	defer c.lock().unlock()
	if write {
		_ = c.until(true, c.canWrite) // the write fails too
	} else {
		_ = c.until(false, c.canRead) // the read fails too
	}
}

// ReadNow is the system call, on a socket that does not block.
func (c *Conn) ReadNow(p []byte) (int, syscall.Errno) {
	defer c.lock().unlock()
	return c.read(p)
}

func (c *Conn) read(p []byte) (int, syscall.Errno) {
	switch {
	case !c.canRead():
		return 0, syscall.EAGAIN
	case c.inbound.Len() > 0:
		n, _ := c.inbound.Read(p) // it has some
		if c.inbound.Len() == 0 && c.inbound.Cap() > len(c.small) {
			c.inbound = *bytes.NewBuffer(c.small[:0])
		}
		c.peer.changed.Broadcast()
		return n, 0
	case c.finReceived:
		return 0, 0
	}
	return 0, c.takeFailure()
}

func (c *Conn) takeFailure() (errno syscall.Errno) {
	errno, c.failure = c.failure, 0
	return errno
}

// WriteNow is the system call, on a socket that does not block.
func (c *Conn) WriteNow(parts [][]byte) (int, syscall.Errno) {
	defer c.lock().unlock()
	return c.write(parts...)
}

func (c *Conn) write(parts ...[]byte) (n int, errno syscall.Errno) {
	switch {
	case c.unix && c.peer.closed:
		return 0, syscall.EPIPE
	case c.finSent || c.broken:
		return 0, cmp.Or(c.takeFailure(), syscall.EPIPE)
	case !c.canWrite():
		return 0, syscall.EAGAIN
	}
	for _, p := range parts {
		taken, _ := c.peer.inbound.Write(p[:min(len(p), max(c.room(), 0))]) // it never fails
		n += taken
	}
	if c.peer.changed.Broadcast(); c.peer.closed && n > 0 {
		c.peer.inbound = bytes.Buffer{}
		c.reset() // the answer to bytes that nobody will read
	}
	return n, 0
}

// reset is the arrival of RST.
func (c *Conn) reset() {
	if c.broken {
		return
	}
	if !c.unix && c.inbound.Len() > c.receiveBuffer {
		c.inbound.Truncate(c.receiveBuffer)
		c.finReceived = false
	}
	if c.broken, c.failure = true, syscall.ECONNRESET; c.finReceived {
		c.failure = syscall.EPIPE
	}
	c.changed.Broadcast()
}

// Read is that of net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	defer c.lock().unlock()
	if err := c.until(false, func() bool { return len(p) == 0 || c.canRead() }); err != nil || len(p) == 0 {
		return 0, c.opError("read", err)
	}
	switch n, errno := c.read(p); {
	case errno != 0:
		return 0, c.opError("read", os.NewSyscallError("read", errno))
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

// Write is that of net.Conn.
func (c *Conn) Write(p []byte) (total int, err error) {
	defer c.lock().unlock()
	for total < len(p) {
		if err := c.until(true, c.canWrite); err != nil {
			return total, c.opError("write", err)
		}
		n, errno := c.write(p[total:])
		if total += n; errno != 0 {
			return total, c.opError("write", os.NewSyscallError("write", errno))
		}
	}
	return total, nil
}

func (c *Conn) opError(op string, err error) error {
	if err == nil {
		return nil
	}
	return &net.OpError{Op: op, Net: c.local.Network(), Source: c.local, Addr: c.remote, Err: err}
}

// Unacknowledged returns how much output has yet to reach the peer's buffer, or for Unix
// to be read.
func (c *Conn) Unacknowledged() int {
	defer c.lock().unlock()
	return max(c.peer.inbound.Len()-c.peer.receiveBuffer, 0)
}

// CloseWrite is that of net.TCPConn.
func (c *Conn) CloseWrite() error {
	defer c.lock().unlock()
	switch {
	case c.closed:
		return c.opError("close", net.ErrClosed)
	case c.broken && !c.unix:
		return c.opError("close", os.NewSyscallError("shutdown", syscall.ENOTCONN))
	}
	c.finish()
	return nil
}

func (c *Conn) finish() {
	c.finSent, c.peer.finReceived = true, true
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

// SetLinger with zero makes Close reset a TCP stream.
func (c *Conn) SetLinger(seconds int) error {
	defer c.lock().unlock()
	c.resets = seconds == 0 && !c.unix
	return nil
}

// SetWriteBuffer is that of net.TCPConn.
func (c *Conn) SetWriteBuffer(size int) error {
	defer c.lock().unlock()
	c.sendBuffer = bufferSize(size, minBuffer)
	c.changed.Broadcast()
	return nil
}

// Close sends FIN behind the output, or resets the stream if input is unread.
func (c *Conn) Close() error {
	defer c.lock().unlock()
	if err := c.shut(); err != nil {
		return c.opError("close", err)
	}
	if c.resets || c.inbound.Len() > 0 {
		c.peer.reset()
	} else if !c.broken {
		c.finish()
	}
	c.inbound = bytes.Buffer{}
	return nil
}

func (c *Conn) move() (*Conn, error) {
	defer c.lock().unlock()
	if err := c.shut(); err != nil {
		return nil, err
	}
	moved := &Conn{end: c.end}
	moved.changed.L, c.peer.peer, c.inbound = c.changed.L, moved, bytes.Buffer{}
	return moved, nil
}
