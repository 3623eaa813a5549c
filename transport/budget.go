package transport

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Backlogs are charged in whole units, so that small messages never touch the
	// counter that all loops share.
	chargeUnit = 1 << 10
	// rankingLife is how long one ranking of the backlogs serves. Ranking anew for
	// each eviction would take quadratic time.
	rankingLife = 10 * time.Millisecond
)

// A budget bounds the sum of a server's unsent output and unconsumed input.
type budget struct {
	limit int64 // in chargeUnits
	used  atomic.Int64

	mu       sync.Mutex
	ranking  []ranked // the largest last
	rankedAt time.Time
}

type ranked struct {
	conn   *Conn
	charge int32
}

// charge sets one of c's accounts to size bytes, and reports whether it has grown
// while the server is over its budget. A connection that is ending counts for
// nothing, or evicting it would not help.
func (c *Conn) charge(account *atomic.Int32, size int) (overBudget bool) {
	units := int32(size / chargeUnit)
	if units == account.Load() || c.home.shard == nil {
		return false
	}
	if c.is(failed | closed) {
		units = 0
	}
	b := &c.home.shard.server.budget
	growth := int64(units - account.Swap(units))
	return b.used.Add(growth) > b.limit && growth > 0
}

func (c *Conn) charged() int32 { return c.inputCharge.Load() + c.outputCharge.Load() }

// evict closes the connections with the largest backlogs until the server is within
// its budget. The one that has just grown may have passed those in the ranking.
func (s *Server) evict(grown *Conn) {
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.rankedAt) > rankingLife {
		b.ranking = nil
	}
	for b.used.Load() > b.limit {
		if len(b.ranking) == 0 && !s.rank() {
			return
		}
		last := len(b.ranking) - 1
		switch top := b.ranking[last]; {
		case !grown.is(failed) && grown.charged() > top.charge:
			grown.fail(ErrMemoryBudget)
		case top.conn.is(failed | closed):
			b.ranking = b.ranking[:last]
		case top.conn.charged() < top.charge:
			b.ranking = nil // its peer has been reading
		default:
			top.conn.fail(ErrMemoryBudget)
		}
	}
}

// rank orders the backlogs, and reports whether there are any.
func (s *Server) rank() bool {
	b := &s.budget
	for _, shard := range s.shards {
		for _, c := range shard.snapshot() {
			if charge := c.charged(); charge > 0 && !c.is(failed|closed) {
				b.ranking = append(b.ranking, ranked{c, charge})
			}
		}
	}
	slices.SortFunc(b.ranking, func(x, y ranked) int { return cmp.Compare(x.charge, y.charge) })
	b.rankedAt = time.Now()
	return len(b.ranking) > 0
}
