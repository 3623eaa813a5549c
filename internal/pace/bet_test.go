package pace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// play returns how many of 10,000 chances a bet takes.
func play(b *Bet, outcome func(try int) (won bool, cost time.Duration)) (taken int) {
	for range 10_000 {
		if b.Take() {
			b.Settle(outcome(taken))
			taken++
		}
	}
	return taken
}

func TestBetIsTakenOnlyWhileItPays(t *testing.T) {
	cheap := func(int) (bool, time.Duration) { return true, 9 }
	b := &Bet{Prize: 10}
	assert.Equal(t, 10_000, play(b, cheap))
	assert.Less(t, play(b, func(int) (bool, time.Duration) { return true, 12 }), 100, "a win that costs more than its prize")
	assert.Less(t, play(b, func(int) (bool, time.Duration) { return false, 1 }), 100)
	assert.GreaterOrEqual(t, play(b, cheap), 10_000-maxSkip, "it notices that times have changed")
	assert.Equal(t, 10_000, play(b, func(try int) (bool, time.Duration) { return try%2 == 0, 4 }), "wins cover the losses between them")
	assert.Zero(t, play(new(Bet), cheap))
}
