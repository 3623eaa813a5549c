// Package pace holds the parts of a loop's waiting policy that have state of their
// own. The policy itself is in loop/wait.go.
package pace

import "time"

const (
	// maxSkip is the most chances that pass between two tries of a losing bet.
	maxSkip = 512
	// reserve is how many wins a bet can save up against later losses.
	reserve = 8
)

// A Bet is a way of waiting that costs CPU time and may save more. It is taken
// while its wins cover its costs, and otherwise tried ever more rarely. It is not
// goroutine-safe.
type Bet struct {
	// Prize is the time that a win saves. With zero or less the bet is never taken.
	Prize time.Duration

	balance       time.Duration
	skip, penalty int
}

// Take reports whether to bet at this chance. If so, Settle must follow.
func (b *Bet) Take() bool {
	if b.skip > 0 {
		b.skip--
		return false
	}
	return b.Prize > 0
}

// Settle records how a bet went, and what it cost.
func (b *Bet) Settle(won bool, cost time.Duration) {
	if b.balance -= cost; won {
		b.balance += b.Prize
	}
	switch {
	case b.balance < 0:
		b.balance, b.skip, b.penalty = 0, b.penalty, min(2*b.penalty+1, maxSkip)
	case b.balance/reserve >= b.Prize:
		b.balance, b.penalty = reserve*b.Prize, 0
	}
}
