package looprules

import (
	"cmp"
	"slices"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
)

// A model is the contract as a sequential program, with no kernel, no concurrency
// and no regard for speed. It shares no code with package loop.
type model struct {
	script *script

	now, ioTime, carry    time.Duration
	ratio                 int
	seen                  int // tasks at the front that this phase knows of
	asleep, closed        bool
	tasks                 []modelTask
	tails, steps, senders []func()
	timers                []*modelTimer // waiting, in order of scheduling
	output                [scriptConns][]byte
	dirty                 []int
	hungUp                bool
	sent                  [scriptConns][]byte
}

type modelTask struct {
	run  func()
	lazy bool
}

type modelTimer struct {
	task             func()
	deadline, period time.Duration
	fixedRate, over  bool
}

func (m *model) spend(d time.Duration) { m.now += d }
func (m *model) time() time.Duration   { return m.now }
func (m *model) setRatio(ratio int)    { m.ratio = ratio }

func (m *model) submit(kind actionKind, task func()) error {
	switch {
	case kind == actTurn:
		m.senders = append(m.senders, task)
	case m.closed:
		return loop.ErrClosed
	case kind == actStep:
		m.steps = append(m.steps, task)
	case kind == actTail:
		m.tails = append(m.tails, task)
	default:
		m.tasks = append(m.tasks, modelTask{task, kind == actLazy})
	}
	return nil
}

func (m *model) startTimer(kind actionKind, delay, period time.Duration, task func()) (func() bool, error) {
	if m.closed {
		return nil, loop.ErrClosed
	}
	timer := &modelTimer{task: task, deadline: m.now + max(delay, 0), fixedRate: kind == actFixedRate}
	if kind != actSchedule {
		timer.period = period
	}
	m.timers = append(m.timers, timer)
	return func() bool {
		prevented := !timer.over
		timer.over = true
		m.timers = slices.DeleteFunc(m.timers, func(other *modelTimer) bool { return other == timer })
		return prevented
	}, nil
}

func (m *model) sortTimers() {
	slices.SortStableFunc(m.timers, func(a, b *modelTimer) int { return cmp.Compare(a.deadline, b.deadline) })
}

// fire runs a timer that has already spent some time on making up missed runs.
func (m *model) fire(timer *modelTimer, spent time.Duration) {
	if timer.over {
		return
	}
	timer.over = timer.period == 0
	start := m.now
	if timer.task(); timer.over {
		return
	}
	if !timer.fixedRate {
		timer.deadline = m.now
	}
	timer.deadline += timer.period
	if spent += m.now - start; timer.deadline <= m.now && spent < msec && !m.closed {
		m.tasks = slices.Insert(m.tasks, 0, modelTask{run: func() { m.fire(timer, spent) }})
		m.seen++
		return
	}
	m.timers = append(m.timers, timer)
}

func (m *model) write(conn int, data []byte) {
	if m.hungUp {
		return
	}
	if m.output[conn] == nil {
		m.dirty = append(m.dirty, conn)
	}
	m.output[conn] = append(m.output[conn], data...)
}

func (m *model) flush() {
	for _, conn := range m.dirty {
		m.script.noteSend(conn, m.output[conn])
		m.sent[conn] = append(m.sent[conn], m.output[conn]...)
		m.output[conn] = nil
	}
	if m.dirty != nil {
		m.now, m.ioTime, m.dirty = m.now+flushCost, m.ioTime+flushCost, nil
	}
}

func (m *model) tasksDue() bool {
	return slices.ContainsFunc(m.tasks, func(task modelTask) bool { return !task.lazy })
}

func (m *model) turn(wait time.Duration, in *input) time.Duration {
	m.now += wait
	m.sortTimers()
	switch {
	case in != nil:
		m.doIO(func() { m.script.handle(in.Conn, []byte(in.Data)) })
		if !m.asleep {
			m.ioTime += wait
		}
	case m.tasksDue() || len(m.tails)+len(m.steps)+len(m.senders) > 0:
	case len(m.timers) == 0:
		m.asleep = true
		return backend.Forever
	case m.timers[0].deadline > m.now:
		m.asleep = true
		return m.timers[0].deadline - m.now
	}
	m.asleep = false
	m.taskPhase(m.takeTurns() || in != nil)
	m.flush()
	return ranRound
}

// doIO runs one step of I/O.
func (m *model) doIO(step func()) {
	start := m.now
	step()
	m.ioTime += min(m.now-start, 5*msec)
}

func pop(queue *[]func()) func() {
	first := (*queue)[0]
	*queue = (*queue)[1:]
	return first
}

// takeTurns ends the round's I/O, and reports whether it had steps or bulk output.
func (m *model) takeTurns() bool {
	hadSteps := len(m.steps) > 0
	for left, end := len(m.steps), m.now+msec; left > 0 && m.now < end; left-- {
		m.doIO(pop(&m.steps))
	}
	m.flush()
	hadSenders := len(m.senders) > 0
	for end := m.now + msec; len(m.senders) > 0 && m.now < end; m.flush() {
		m.doIO(func() {
			pop(&m.senders)()
			m.spend(flushCost)
		})
	}
	return hadSteps || hadSenders
}

func (m *model) taskPhase(hadEvents bool) {
	m.sortTimers()
	for len(m.timers) > 0 && m.timers[0].deadline <= m.now {
		timer := m.timers[0]
		m.timers = m.timers[1:]
		m.tasks = append(m.tasks, modelTask{run: func() { m.fire(timer, 0) }})
	}
	ioTime, carry := m.ioTime, m.carry
	m.ioTime, m.carry = 0, 0
	if m.ratio == 100 {
		m.runAll()
		return
	}
	earned := func(d time.Duration) time.Duration { return d * time.Duration(100-m.ratio) / time.Duration(m.ratio) }
	deadline := m.now + max(50*usec, earned(ioTime))
	if hadEvents {
		deadline = m.now + earned(ioTime) - min(carry, earned(msec))
	}
	// Lazy tasks that come during the phase wait for one that is not lazy.
	m.seen = len(m.tasks)
	for inTime := m.now <= deadline; inTime; inTime = m.now < deadline {
		if m.seen == 0 && m.tasksDue() {
			m.seen = len(m.tasks)
		}
		if m.seen == 0 {
			break
		}
		m.runFirst()
	}
	m.runTails()
	m.carry = max(m.now-deadline, 0)
}

func (m *model) runFirst() {
	task := m.tasks[0]
	m.tasks, m.seen = m.tasks[1:], m.seen-1
	task.run()
}

func (m *model) runAll() {
	for m.seen = len(m.tasks); m.seen > 0; {
		m.runFirst()
	}
	m.runTails()
}

func (m *model) runTails() {
	tails := m.tails
	m.tails = nil
	for _, task := range tails {
		task()
	}
}

// finish shuts down: one round begins it, the next sees the connections closed,
// and then intake stops.
func (m *model) finish() [scriptConns][]byte {
	m.tails = append(m.tails, func() {})
	m.turn(0, nil)
	m.hungUp = true
	m.taskPhase(m.takeTurns())
	m.closed = true
	for _, timer := range m.timers {
		timer.over = true
	}
	for _, step := range m.steps {
		step()
	}
	m.runAll()
	return m.sent
}
