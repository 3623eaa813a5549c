package looprules

import (
	"fmt"
	"time"

	"pgregory.net/rapid"
)

const (
	scriptConns = 2
	// flushCost is what each flush takes on the clock.
	flushCost = 7 * usec
)

type actionKind string

const (
	actExecute    actionKind = "execute"
	actLazy       actionKind = "lazy"
	actTail       actionKind = "tail"
	actStep       actionKind = "step"
	actTurn       actionKind = "turn"
	actSchedule   actionKind = "schedule"
	actFixedRate  actionKind = "fixed rate"
	actFixedDelay actionKind = "fixed delay"
	actCancel     actionKind = "cancel"
	actSetRatio   actionKind = "set ratio"
	actWrite      actionKind = "write"
)

// An action is one call to the loop. The fields of a scenario are exported so that
// a failure prints them.
type action struct {
	Kind          actionKind
	Number        int // a ratio, or picks a timer or a connection
	Delay, Period time.Duration
	Task          callback
}

// A callback takes some time and makes more calls.
type callback struct {
	Cost    time.Duration
	Actions []action
}

type input struct {
	Conn    int
	Data    string
	Handler callback
}

// A turn is what happens from outside while the loop waits, before it goes on.
type turn struct {
	Actions []action
	Wait    time.Duration
	Input   *input
}

func drawMicroseconds(t *rapid.T, label string, least, most int) time.Duration {
	return time.Duration(rapid.IntRange(least, most).Draw(t, label)) * usec
}

// drawCallback makes none quicker than a microsecond. The contract leaves open
// how often the clock is read between those.
func drawCallback(t *rapid.T, depth int) callback {
	c := callback{Cost: drawMicroseconds(t, "cost", 1, 1500)}
	if rapid.IntRange(0, 15).Draw(t, "pause") == 15 {
		c.Cost += 5 * msec
	}
	if depth > 0 {
		c.Actions = rapid.SliceOfN(actions(depth-1, true), 0, 3).Draw(t, "actions")
	}
	return c
}

func actions(depth int, onLoop bool) *rapid.Generator[action] {
	kinds := []actionKind{actExecute, actExecute, actSchedule, actLazy, actTail, actStep, actCancel, actSetRatio}
	if onLoop {
		kinds = append(kinds, actWrite, actWrite, actTurn)
	} else {
		kinds = append(kinds, actFixedRate, actFixedDelay) // on the loop they would breed
	}
	return rapid.Custom(func(t *rapid.T) action {
		a := action{Kind: rapid.SampledFrom(kinds).Draw(t, "kind")}
		switch a.Kind {
		case actSetRatio:
			a.Number = rapid.OneOf(rapid.SampledFrom([]int{100, 20, 80}), rapid.IntRange(1, 100)).Draw(t, "ratio")
		case actCancel, actWrite:
			a.Number = rapid.IntRange(0, 15).Draw(t, "which")
		case actSchedule, actFixedRate, actFixedDelay:
			a.Delay, a.Period = drawMicroseconds(t, "delay", -1, 2000), drawMicroseconds(t, "period", 50, 2000)
			fallthrough
		default:
			a.Task = drawCallback(t, depth)
		}
		return a
	})
}

var turns = rapid.Custom(func(t *rapid.T) turn {
	u := turn{Actions: rapid.SliceOfN(actions(2, false), 0, 4).Draw(t, "actions"), Wait: drawMicroseconds(t, "wait", 0, 3000)}
	if rapid.Bool().Draw(t, "input") {
		u.Input = &input{
			Conn:    rapid.IntRange(0, scriptConns-1).Draw(t, "conn"),
			Data:    rapid.StringMatching("[a-z]{1,8}").Draw(t, "data"),
			Handler: drawCallback(t, 2),
		}
	}
	return u
})

// Random turns seldom leave a loop without work, so half of the scenarios begin
// with an empty one, which puts it to sleep.
var scenarios = rapid.Custom(func(t *rapid.T) (scenario []turn) {
	if rapid.Bool().Draw(t, "starts asleep") {
		scenario = []turn{{}}
	}
	return append(scenario, rapid.SliceOfN(turns, 1, 30).Draw(t, "turns")...)
})

// A machine is what a script runs on: a real loop, or the model.
type machine interface {
	time() time.Duration
	spend(time.Duration)
	submit(kind actionKind, task func()) error
	startTimer(kind actionKind, delay, period time.Duration, task func()) (cancel func() bool, err error)
	setRatio(int)
	write(conn int, data []byte)
	// turn lets wait pass inside select, and then runs one round, or returns the
	// timeout of the sleep that it begins instead.
	turn(wait time.Duration, in *input) time.Duration
	// finish shuts down, and returns the bytes that each peer received.
	finish() [scriptConns][]byte
}

// A script plays a scenario on a machine, and traces all that a program could see.
type script struct {
	machine machine
	trace   []string
	calls   int
	cancels []func() bool
	handler callback
}

func (s *script) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf("%v: ", s.machine.time())+fmt.Sprintf(format, args...))
}

func (s *script) noteSend(conn int, data []byte) { s.note("send on %d: %s", conn, data) }

func (s *script) play(scenario []turn) []string {
	for _, u := range scenario {
		s.run(callback{Actions: u.Actions})
		if u.Input != nil {
			s.handler = u.Input.Handler
		}
		if timeout := s.machine.turn(u.Wait, u.Input); timeout == ranRound {
			s.note("end of round")
		} else {
			s.note("sleep for %v", timeout)
		}
	}
	s.note("peers received %q", s.machine.finish())
	return s.trace
}

func (s *script) handle(conn int, data []byte) {
	s.note("input on %d: %s", conn, data)
	s.machine.write(conn, data)
	s.run(s.handler)
}

func (s *script) run(c callback) {
	s.machine.spend(c.Cost)
	for _, a := range c.Actions {
		s.perform(a)
	}
}

func (s *script) perform(a action) {
	s.calls++
	id := s.calls
	task := func() {
		s.note("run %s %d", a.Kind, id)
		s.run(a.Task)
	}
	switch a.Kind {
	case actSetRatio:
		s.machine.setRatio(a.Number)
	case actWrite:
		s.machine.write(a.Number%scriptConns, fmt.Appendf(nil, "<%d>", id))
	case actCancel:
		if len(s.cancels) > 0 {
			s.note("cancel: %v", s.cancels[a.Number%len(s.cancels)]())
		}
	case actSchedule, actFixedRate, actFixedDelay:
		cancel, err := s.machine.startTimer(a.Kind, a.Delay, a.Period, task)
		if s.note("%s %d: %v", a.Kind, id, err); err == nil {
			s.cancels = append(s.cancels, cancel)
		}
	default:
		s.note("%s %d: %v", a.Kind, id, s.machine.submit(a.Kind, task))
	}
}
