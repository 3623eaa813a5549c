package netconn

import (
	"io"
	"net"
	"os"

	"github.com/fairloop/fairloop/internal/buffer"
)

// The loop reads ahead by as much as has been read so far, within these bounds. So a
// connection that is not being read leaves its input in the kernel.
const (
	leastReadAhead = 4 << 10
	mostReadAhead  = 256 << 10
)

// reading is the half of a connection that the loop fills.
type reading struct {
	direction
	unread  buffer.Input
	waiting []byte // of a Read that waits: the loop appends to it
	timeout error  // made once, since net/http causes one for every request
	limit   int32
	stopped bool // the loop has been told not to receive
}

// Read waits for input. All that has arrived comes before an EOF or a failure. It is
// goroutine-safe.
func (c *Conn) Read(p []byte) (int, error) {
	if pipe := c.detachedPipe(); pipe != nil {
		return pipe.Read(p)
	}
	r := &c.reads
	r.Lock()
	defer r.Unlock()
	if len(p) == 0 && !r.closed {
		return 0, nil
	}
	n, err := r.await(p)
	if err != nil {
		return 0, c.readError(err)
	}
	if n == 0 {
		n = copy(p, r.unread.Bytes())
		r.unread.Consume(n)
	} else {
		c.noteWoken()
	}
	c.noteTaken(n)
	return n, nil
}

// await returns once the loop has put n bytes into p, or there is unread input.
func (r *reading) await(p []byte) (n int, err error) {
	for {
		if err := r.interrupted(); err != nil || r.unread.Len() > 0 {
			return 0, err
		}
		if r.ended != nil {
			return 0, r.ended
		}
		if r.waiting != nil {
			err = r.wait()
		} else {
			r.waiting = p[:0:len(p)]
			err = r.wait()
			n, r.waiting = len(r.waiting), nil
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
}

// received takes input from the loop.
func (c *Conn) received(data []byte) {
	r := &c.reads
	r.change(func() {
		if r.closed {
			return
		}
		if r.unread.Len() == 0 {
			direct := min(len(data), cap(r.waiting)-len(r.waiting))
			if direct > 0 && len(r.waiting) == 0 {
				c.family.woken.Add(1)
			}
			r.waiting, data = append(r.waiting, data[:direct]...), data[direct:]
		}
		if len(data) == 0 {
			return
		}
		// Receiving is stopped and restarted under the lock, so the two cannot cross.
		if r.unread.Append(data); !r.stopped && r.unread.Len() >= int(r.limit) {
			r.stopped = true
			c.raw.SetReceiving(false)
		}
	})
}

func (c *Conn) noteTaken(n int) {
	r := &c.reads
	r.limit = int32(min(int(r.limit)+n, mostReadAhead))
	if r.stopped && r.unread.Len() <= int(r.limit)/2 {
		r.stopped = false
		c.raw.SetReceiving(true)
	}
}

// sleep has wake called once a Read would not wait.
func (r *reading) sleep(wake func()) {
	r.Lock()
	r.sleeper, r.timeout, r.limit = wake, nil, leastReadAhead
	if r.unread.Len() > 0 || r.ended != nil || r.interrupted() != nil {
		r.unlockAndTell()
		return
	}
	r.stopTimer()
	r.wakeBy(r.deadline)
	r.Unlock()
}

// abandon ends reading, and returns what was unread.
func (r *reading) abandon() (unread buffer.Input) {
	r.close()
	r.change(func() { unread, r.unread = r.unread, buffer.Input{} })
	return unread
}

//nolint:errorlint // a cause that wraps one of these has closed the connection
func (c *Conn) readError(err error) error {
	switch err {
	case io.EOF:
		return err
	case os.ErrDeadlineExceeded:
		if c.reads.timeout == nil {
			c.reads.timeout = c.opError("read", err)
		}
		return c.reads.timeout
	default:
		return c.opError("read", err)
	}
}

// WriteTo copies input to w until EOF, straight from the memory that it was read ahead into, so
// it holds no buffer while it waits for more. If w fails, the input that it refused is dropped.
// It is goroutine-safe.
func (c *Conn) WriteTo(w io.Writer) (total int64, err error) {
	for {
		input, err := c.takeAll()
		if err == io.EOF { //nolint:errorlint // never wrapped
			return total, nil
		}
		if size := input.Len(); err == nil {
			var n int
			if n, err = w.Write(input.Bytes()); err == nil && n < size {
				err = io.ErrShortWrite
			}
			total += int64(n)
			input.Consume(size)
		}
		if err != nil {
			return total, &net.OpError{Op: "writeto", Net: c.family.network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
		}
	}
}

func (c *Conn) takeAll() (input buffer.Input, err error) {
	r := &c.reads
	r.Lock()
	defer r.Unlock()
	if _, err := r.await(nil); err != nil {
		return input, c.readError(err)
	}
	input, r.unread = r.unread, buffer.Input{}
	c.noteTaken(input.Len())
	return input, nil
}
