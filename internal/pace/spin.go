package pace

import "time"

// maxSkip is the most idle spells that pass between two tries at spinning.
const maxSkip = 256

// A Spinner decides when polling is cheaper than sleeping. It is not
// goroutine-safe.
type Spinner struct {
	// Limit bounds one spin. Zero or less means never to spin.
	Limit time.Duration

	penalty, skip int
}

// Try reports whether this idle spell should begin with a spin.
func (s *Spinner) Try() bool { return s.Limit > 0 && s.skip == 0 }

// Paid records a spin that found work.
func (s *Spinner) Paid() { s.penalty /= 2 }

// Wasted records a spin that found none. The first is forgiven, and after that
// each one doubles the wait for the next try.
func (s *Spinner) Wasted() {
	s.skip = s.penalty
	s.penalty = min(2*s.penalty+1, maxSkip)
}

// Slept records a sleep. Only a short one, which includes the time to wake up,
// hints that a spin might have paid.
func (s *Spinner) Slept(d time.Duration) {
	if d > 3*s.Limit {
		s.skip = max(s.skip, min(s.penalty/2, 1))
	} else if s.skip > 0 {
		s.skip--
	}
}
