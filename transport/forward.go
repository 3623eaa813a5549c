package transport

import (
	"errors"
	"io"
	"math"
	"net"
	"time"

	"github.com/fairloop/fairloop/internal/optional"
)

// Forward joins c and other as a proxy does: the input of each, with what is unconsumed, becomes
// the output of the other, at the pace of the slower. It ends a Pause of either.
//
// An EOF is passed on as a half-close, and a Close as a close. After a failure the other side
// is sent what had arrived, and is then reset, so that a cut stream never looks complete. A
// graceful shutdown lets both run until its deadline.
//
// Their handlers get no more OnData or OnEOF, but every other event. In OnClose, BytesIn and
// BytesOut are the totals. It is fastest if both are on one loop, and is goroutine-safe.
func (c *Conn) Forward(other *Conn) {
	// Until a loop has changed its connection's handler, the old one must get no input.
	resume, resumeOther := c.Suspend(), other.Suspend()
	c.forwardTo(other, resume)
	other.forwardTo(c, resumeOther)
}

func (c *Conn) forwardTo(sink *Conn, resume func()) {
	c.Resume()
	c.step(func() {
		defer resume()
		if c.Closed() {
			sink.follow(c.Cause())
			return
		}
		c.SetHandler(&forwarder{Handler: *c.handler, sink: sink})
		c.Link(sink)
	})
}

// A forwarder stands in front of a connection's handler.
type forwarder struct {
	Handler
	sink *Conn
}

func (f *forwarder) Unwrap() any { return f.Handler }

func (f *forwarder) OnData(c *Conn, data []byte) int {
	if len(data) >= spliceFrom {
		c.beginSplicing(f)
	}
	// A sink that is writable has this much room, and pauses c once it is not.
	if o := f.sink.home.options; o.MaxOutput > o.HighWatermark {
		data = data[:min(len(data), o.MaxOutput-o.HighWatermark)]
	}
	_, _ = f.sink.Write(data) // a sink that fails ends c too
	return len(data)
}

func (f *forwarder) OnEOF(*Conn) { _ = f.sink.CloseWrite() }

func (f *forwarder) OnDrain(c *Conn) {
	if h, takesOver := optional.Find[DrainHandler](f.Handler); takesOver {
		h.OnDrain(c)
	}
}

func (f *forwarder) OnClose(c *Conn, cause error) {
	f.sink.follow(cause)
	f.Handler.OnClose(c, cause)
}

// follow ends c as its source has ended. It is goroutine-safe.
func (c *Conn) follow(cause error) {
	if errors.Is(cause, io.EOF) || errors.Is(cause, net.ErrClosed) && !errors.Is(cause, ErrAborted) {
		_ = c.CloseWithError(cause) // it may have ended first
	} else {
		c.step(func() { c.resetOnceTaken(cause) })
	}
}

// resetOnceTaken waits for the peer to take all output, which a reset would drop. No event
// tells of that, so it looks at growing intervals. Input is discarded meanwhile, since the
// peer may read only once it has written.
func (c *Conn) resetOnceTaken(cause error) {
	l, least := c.home.loop, int64(math.MaxInt64)
	lastProgress, began := l.Now(), l.Now()
	var look func()
	look = func() {
		if c.Closed() {
			return
		}
		c.mu.Lock()
		left := c.out.Len() + c.layerOutput()
		c.mu.Unlock()
		if left += int64(c.home.io.Network().Unacknowledged(c.fd)); left < least {
			least, lastProgress = left, l.Now()
		}
		if left == 0 || l.Now()-lastProgress >= c.home.options.CloseTimeout {
			c.reset(cause)
		} else {
			l.NewTimeout(look).Reset(min(l.Now()-began+time.Millisecond, lastWait))
		}
	}
	look()
}
