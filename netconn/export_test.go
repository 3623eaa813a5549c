package netconn

import "time"

func (c *Conn) Unread() int {
	c.reads.Lock()
	defer c.reads.Unlock()
	return c.reads.unread.Len()
}

func (c *Conn) HasReadTimer() bool {
	c.reads.Lock()
	defer c.reads.Unlock()
	return c.reads.timerAt != 0
}

func (c *Conn) Asleep() bool {
	c.reads.Lock()
	defer c.reads.Unlock()
	return c.reads.sleeper != nil
}

// AwaitsInput reports whether a Read of more than size bytes is waiting.
func (c *Conn) AwaitsInput(size int) bool {
	c.reads.Lock()
	defer c.reads.Unlock()
	return cap(c.reads.waiting) > size && len(c.reads.waiting) == 0
}

// TimeToRead returns zero if there is no deadline.
func (c *Conn) TimeToRead() time.Duration {
	c.reads.Lock()
	defer c.reads.Unlock()
	return max(time.Duration(c.reads.deadline-now()), 0)
}

// SleepAtOnce has the server's connections never count as busy. It comes before Serve.
func (s *HTTPServer) SleepAtOnce() { s.busyPause = 0 }

// NeverSleepAgain has a connection count as busy from its second request on. It comes before Serve.
func (s *HTTPServer) NeverSleepAgain() { s.busyPause = instant(time.Hour) }

// Crowd has every request seem to come among many.
func (l *Listener) Crowd() { l.family.woken.Add(crowd) }
