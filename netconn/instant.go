package netconn

import "time"

// An instant is a time on the monotonic clock, in a third of the space. Zero is never.
type instant time.Duration

const longAgo instant = 1

// The virtual clock of a test begins decades before the epoch.
const century = 100 * aYear * time.Second

var epoch = time.Now()

func now() instant { return instant(century + time.Since(epoch)) }

func instantOf(t time.Time) instant {
	switch {
	case t.IsZero():
		return 0
	case t.Unix() < aYear: // the usual way to interrupt a call
		return longAgo
	case t == t.Round(0): //nolint:staticcheck // it has only the wall clock, which may have been set since the epoch
		t = time.Now().Add(time.Until(t))
	}
	return max(instant(century+min(t.Sub(epoch), century)), longAgo)
}

const aYear = 365 * 24 * 60 * 60

func (i instant) passed() bool { return i == longAgo || i != 0 && i <= now() }

func (i instant) before(other instant) bool { return i != 0 && (other == 0 || i < other) }
