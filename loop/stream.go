package loop

import "time"

// Each look at the task queue takes its cache lines from the producer, so taking
// tasks as fast as a busy producer adds them would halve its rate. A loop that
// finds itself on such a producer's heels lets tasks gather, and polls only I/O.
const (
	// The loop watches the queue for streamWatch after one in watchEvery refills.
	watchEvery  = 16
	streamWatch = 400 * time.Nanosecond
	// It then stands back for streamPause each round, while that gathers streamTasks.
	streamPause = 8 * time.Microsecond
	streamTasks = 32
)

type stream struct {
	flowing bool
	refills uint
}

// noticeStream reports whether another goroutine is adding tasks right now.
func (l *Loop) noticeStream() bool {
	s := &l.runner.stream
	if s.refills++; s.refills%watchEvery != 0 || l.config.Spin < 0 {
		return false
	}
	tail := l.tasks.Tail()
	for end := l.realNow() + streamWatch; l.realNow() < end; {
		l.tick()
	}
	s.flowing = l.tasks.Tail() != tail
	return s.flowing
}

// standBack lets tasks gather, and reports whether I/O cut that short.
func (l *Loop) standBack() (ready bool) {
	r := &l.runner
	if l.tasks.Head() < r.known {
		return false // the budget ended first, so the producer is well ahead
	}
	for end := l.realNow() + min(streamPause, l.config.Spin); !ready && l.realNow() < end; {
		ready = l.pollIO()
	}
	r.stream.flowing = l.tasks.Tail()-r.known >= streamTasks
	return ready
}
