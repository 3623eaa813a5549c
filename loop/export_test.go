package loop

import "time"

// StartLingering acts out a streak of slow hand-offs. Call it on the loop.
func (l *Loop) StartLingering() {
	for range 100 {
		l.lingerer.RanTasks(1, 0)
		if !l.lingerer.Wanted() {
			l.lingerer.HandOff(func() time.Duration { return time.Second })
		}
	}
}
