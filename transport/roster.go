package transport

import (
	"slices"
	"sync"

	"github.com/fairloop/fairloop/internal/buffer"
)

// A roster lists some of a budget's connections. A nil one lists none. Its methods are
// goroutine-safe.
type roster struct {
	budget *Budget

	mu    sync.Mutex
	conns []*Conn
}

func (b *Budget) addRoster() *roster {
	r := &roster{budget: b}
	b.rosters = append(b.rosters, r)
	return r
}

func (r *roster) ledger() *buffer.Ledger {
	if r == nil {
		return nil
	}
	return &r.budget.shared
}

func (r *roster) add(c *Conn) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c.rosterIndex, r.conns = int32(len(r.conns)), append(r.conns, c)
}

func (r *roster) remove(c *Conn) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	last := len(r.conns) - 1
	r.conns[last].rosterIndex, r.conns[c.rosterIndex] = c.rosterIndex, r.conns[last]
	r.conns[last], r.conns = nil, r.conns[:last]
}

func (r *roster) snapshot() []*Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.conns)
}
