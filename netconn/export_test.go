package netconn

func (c *Conn) Unread() int {
	c.reads.Lock()
	defer c.reads.Unlock()
	return c.reads.unread.Len()
}

func (c *Conn) HasReadTimer() bool {
	c.reads.Lock()
	defer c.reads.Unlock()
	return !c.reads.timerAt.IsZero()
}
