package buffer

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// A Ledger counts shared bytes once, however many outputs hold them. The zero value is
// empty, and its methods are goroutine-safe.
type Ledger struct {
	bytes atomic.Int64
	pages [16]page // so that loops that share different messages seldom meet
}

type page struct {
	mu     sync.Mutex
	shares map[slice]*share
}

type slice struct {
	first *byte
	size  int
}

// A share is one slice in a ledger. A nil one is in none.
type share struct {
	ledger  *Ledger
	page    *page
	slice   slice
	holders atomic.Int64 // raised only under the page's lock
}

var pageSeed = maphash.MakeSeed()

// Bytes returns the size of the slices that some output still holds.
func (l *Ledger) Bytes() int64 { return l.bytes.Load() }

func (l *Ledger) enter(p []byte) *share {
	if l == nil {
		return nil
	}
	key := slice{&p[0], len(p)}
	page := &l.pages[maphash.Comparable(pageSeed, key.first)%uint64(len(l.pages))]
	page.mu.Lock()
	defer page.mu.Unlock()
	s := page.shares[key]
	if s == nil {
		if page.shares == nil {
			page.shares = map[slice]*share{}
		}
		s = &share{ledger: l, page: page, slice: key}
		page.shares[key] = s
		l.bytes.Add(int64(len(p)))
	}
	s.holders.Add(1)
	return s
}

func (s *share) leave() {
	if s == nil || s.holders.Add(-1) > 0 {
		return
	}
	s.page.mu.Lock()
	defer s.page.mu.Unlock()
	// Another holder may have come meanwhile, and even gone again.
	if s.holders.Load() == 0 && s.page.shares[s.slice] == s {
		delete(s.page.shares, s.slice)
		s.ledger.bytes.Add(-int64(s.slice.size))
	}
}
