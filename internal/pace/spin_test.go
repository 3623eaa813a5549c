package pace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const limit = 50 * time.Microsecond

// spins returns how many of some idle spells, each gap long, begin with a spin.
func spins(s *Spinner, spells int, gap time.Duration) (count int) {
	for range spells {
		if s.Try() {
			if count++; gap <= s.Limit {
				s.Paid()
				continue
			}
			s.Wasted()
		}
		s.Slept(gap)
	}
	return count
}

func TestSpinningCanBeOff(t *testing.T) {
	assert.Zero(t, spins(&Spinner{Limit: -1}, 100, 0))
}

func TestSpinningGoesOnWhileItPays(t *testing.T) {
	assert.Equal(t, 100, spins(&Spinner{Limit: limit}, 100, limit))
}

func TestSpinningStopsOnceItDoesNotPay(t *testing.T) {
	assert.LessOrEqual(t, spins(&Spinner{Limit: limit}, 10_000, time.Second), 3)
	assert.Less(t, spins(&Spinner{Limit: limit}, 10_000, 2*limit), 100, "near misses are retried, but seldom")
}

func TestSpinningResumesWhenWorkComesQuicklyAgain(t *testing.T) {
	for _, gap := range []time.Duration{2 * limit, time.Second} {
		s := &Spinner{Limit: limit}
		spins(s, 10_000, gap)
		spins(s, maxSkip, limit)
		assert.Equal(t, 100, spins(s, 100, limit))
	}
}
