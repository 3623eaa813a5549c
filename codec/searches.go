package codec

import (
	"sync"
	"sync/atomic"

	"github.com/fairloop/fairloop/transport"
)

// shortSearch is as many bytes as cost less to search again than to keep track of.
const shortSearch = 256

// searches remembers how far each connection's incomplete frame has been searched.
// It is empty while frames are short or arrive whole, and a nil one stays empty. A
// connection's entry is used only on its loop.
type searches struct {
	count    atomic.Int64
	searched sync.Map // *transport.Conn to *int
}

func (s *searches) find(c *transport.Conn) *int {
	if s == nil || s.count.Load() == 0 {
		return nil
	}
	entry, _ := s.searched.Load(c)
	searched, _ := entry.(*int)
	return searched
}

func (s *searches) recall(c *transport.Conn) int {
	if searched := s.find(c); searched != nil {
		return *searched
	}
	return 0
}

func (s *searches) remember(c *transport.Conn, n int) {
	if s == nil || n <= shortSearch {
		return
	}
	searched := s.find(c)
	if searched == nil {
		searched = new(int)
		s.searched.Store(c, searched)
		s.count.Add(1)
	}
	*searched = n
}

func (s *searches) forget(c *transport.Conn) {
	if s.find(c) != nil {
		s.searched.Delete(c)
		s.count.Add(-1)
	}
}
