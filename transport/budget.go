package transport

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/internal/buffer"
)

const (
	defaultBudget = 512 << 20
	// Memory is charged in whole units, so that small messages never touch the
	// counters that all loops share.
	chargeUnit = 1 << 10
	// rankingLife is how long one ranking of the backlogs serves. Ranking anew for
	// each eviction would take quadratic time.
	rankingLife = 10 * time.Millisecond
)

// A Budget bounds the memory that connections hold for input and output. Past it, the one
// with the largest backlog closes, of those whose peer has refused output or whose handler
// is holding input. Each server has its own; [NewBudget] makes one for other connections.
type Budget struct {
	limit   int64
	rosters []*roster

	shared buffer.Ledger
	// In units: what evictable connections hold, and output that has yet to meet the socket.
	stuck, flowing atomic.Int64
	// The shared bytes that wait behind a full socket, once for each connection.
	refusedShares atomic.Int64

	mu      sync.Mutex
	ranking []ranked // the largest last
	largest int32    // when it was made
	expiry  *time.Timer
}

type ranked struct {
	conn    *Conn
	backlog int32
}

// NewBudget returns a budget of that many bytes, or of 512 MiB if that is not positive, for
// DialConfig.Budget.
func NewBudget(bytes int64) *Budget {
	b := &Budget{limit: cmp.Or(max(bytes, 0), defaultBudget)}
	b.addRoster()
	return b
}

// Used returns the bytes that count against the budget. It is goroutine-safe.
func (b *Budget) Used() int64 {
	return (b.stuck.Load()+b.flowing.Load())*chargeUnit + b.shared.Bytes()
}

// exceeded spares backlogs that are not the larger part of the limit, since a burst of
// writes that the kernel is about to take is no reason to close anyone.
func (b *Budget) exceeded() bool {
	stuck := b.stuck.Load()*chargeUnit + min(b.shared.Bytes(), b.refusedShares.Load())
	return stuck > b.limit/2 && b.Used() > b.limit
}

func (b *Budget) account(evictable bool) *atomic.Int64 {
	if evictable {
		return &b.stuck
	}
	return &b.flowing
}

func units(bytes int) int32 { return int32(bytes / chargeUnit) }

// Charge tells the budget how many bytes the handler now holds for this connection, such as
// the parts of a message. The connection can then be evicted. It is not goroutine-safe: call
// it on the loop.
func (c *Conn) Charge(bytes int) {
	c.mustBeOnLoop("Charge")
	held := units(max(bytes, 0))
	if x := c.extras.Load(); x == nil && held == 0 || x != nil && x.handlerUnits == held {
		return
	}
	c.mu.Lock()
	c.needExtras().handlerUnits = held
	c.unlockAndCharge()
}

// charge brings the budget up to date, and reports whether it may have grown. The caller
// holds c.mu.
func (c *Conn) charge() (grown bool) {
	if c.home.roster == nil || c.status().phase >= phaseAborting {
		return false
	}
	input, output := c.keptUnits, c.out.Held()
	if x := c.extras.Load(); x != nil {
		layerInput, layerOutput := c.layer().held()
		input, output = input+x.handlerUnits+units(layerInput), output+layerOutput
	}
	c.refused = c.refused && (c.out != nil || output > 0)
	total, evictable := input+units(output), c.refused || input > 0
	// Shared bytes are not in the total, so a stuck connection always has the budget checked.
	grown = evictable || total > c.chargedUnits
	c.setCharge(total, evictable)
	if c.refused {
		c.setRefusedShares(c.out.Shared())
	} else {
		c.setRefusedShares(0)
	}
	return grown
}

func (c *Conn) setRefusedShares(size int) {
	if x := c.extras.Load(); x == nil && size == 0 || x != nil && x.refusedShares == size {
		return
	}
	x := c.needExtras()
	c.home.roster.budget.refusedShares.Add(int64(size - x.refusedShares))
	x.refusedShares = size
}

func (c *Conn) setCharge(total int32, evictable bool) {
	b := c.home.roster.budget
	if evictable != c.evictable {
		b.account(c.evictable).Add(-int64(c.chargedUnits))
		c.chargedUnits, c.evictable = 0, evictable
	}
	if total != c.chargedUnits {
		b.account(evictable).Add(int64(total - c.chargedUnits))
		c.chargedUnits = total
	}
}

// uncharge takes a connection that is ending out of the budget. The caller holds c.mu.
func (c *Conn) uncharge() {
	if c.home.roster != nil {
		c.setCharge(0, false)
		c.setRefusedShares(0)
		c.out.Disown()
		(*c.layer().wire(c)).Disown()
	}
}

// unlockAndCharge ends a change that the caller made under c.mu, and reports whether the
// budget has closed c for it.
func (c *Conn) unlockAndCharge() (evicted bool) {
	grown, roster := c.charge(), c.home.roster
	c.mu.Unlock()
	return grown && roster.budget.exceeded() && roster.budget.evict(c)
}

// backlog returns the size by which c is ranked, or zero if it cannot be evicted.
func (c *Conn) backlog() int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.evictable {
		return 0
	}
	return max(c.chargedUnits, units(c.out.Memory()+int(c.layerOutput())), 1)
}

// evict closes the connections with the largest backlogs until the budget holds, and reports
// whether grown was one. That may have passed those in the ranking.
func (b *Budget) evict(grown *Conn) (evicted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.exceeded() && (len(b.ranking) > 0 || b.rank()) {
		last := len(b.ranking) - 1
		switch top := b.ranking[last]; {
		case grown.backlog() > top.backlog:
			grown.abort(ErrMemoryBudget)
			evicted = true
		case top.conn.backlog() < top.backlog: // it has gone, or its peer has been reading
			b.ranking = b.ranking[:last]
		case top.backlog < b.largest/2: // larger ones may have got stuck since
			b.ranking = nil
		default:
			top.conn.abort(ErrMemoryBudget)
			evicted = evicted || top.conn == grown
		}
	}
	return evicted
}

// rank orders the backlogs, and reports whether there are any.
func (b *Budget) rank() bool {
	for _, r := range b.rosters {
		for _, c := range r.snapshot() {
			if backlog := c.backlog(); backlog > 0 {
				b.ranking = append(b.ranking, ranked{c, backlog})
			}
		}
	}
	slices.SortFunc(b.ranking, func(x, y ranked) int { return cmp.Compare(x.backlog, y.backlog) })
	if len(b.ranking) == 0 {
		return false
	}
	if b.largest = b.ranking[len(b.ranking)-1].backlog; b.expiry == nil {
		b.expiry = time.AfterFunc(rankingLife, b.forgetRanking)
	}
	return true
}

// forgetRanking also lets go of connections that have closed, and of their users' state.
func (b *Budget) forgetRanking() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ranking, b.expiry = nil, nil
}
