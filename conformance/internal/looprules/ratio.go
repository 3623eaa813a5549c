package looprules

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

var ratioRules = []rule{
	{"ioRatio/Budget/Ratios", checkBudget},
	{"ioRatio/Budget/Change", checkBudgetChange},
	{"ioRatio/IOTime", checkIOTime},
	{"ioRatio/Deadline/Boundary", checkDeadline},
	{"ioRatio/Deadline/QuickTasks", checkQuickTasks},
	{"ioRatio/Carry/Overrun", checkCarry},
	{"ioRatio/Carry/Limit", checkCarryLimit},
	{"ioRatio/Carry/Unused", checkUnusedBudget},
	{"ioRatio/NoIO", checkNoIO},
	{"ioRatio/Hundred", checkHundred},
}

// A ratioRig runs rounds of chosen I/O time, and counts their tasks.
type ratioRig struct {
	*stepper
	conn    *rawConn
	handler func()
}

func startRatioRig(t *testing.T, factory backend.Factory, ratio int) *ratioRig {
	r := &ratioRig{stepper: startStepper(t, factory, loop.Config{IORatio: ratio})}
	r.conn = r.attach(func(*rawConn, []byte) { r.handler() })
	return r
}

// tasksAfter returns the number of tasks in each of some rounds, whose handlers
// each take ioTime.
func (r *ratioRig) tasksAfter(ioTime time.Duration, rounds int) (counts []int) {
	r.handler = func() { r.clock.Advance(ioTime) }
	for range rounds {
		counts = append(counts, len(r.roundWith(r.conn, "x")))
	}
	return counts
}

func checkBudget(t *testing.T, factory backend.Factory) {
	// 3,960 µs of I/O, against a backlog of 400 tasks.
	for _, c := range []struct {
		ratio  int
		cost   time.Duration
		counts []int
	}{
		{1, 3960 * usec, []int{99, 99, 99}},
		{20, 165 * usec, []int{96, 96, 96}},
		{50, 165 * usec, []int{24, 24, 24}},
		{80, 165 * usec, []int{6, 6, 6}},
		{99, 10 * usec, []int{4, 4, 4}},
		{100, 165 * usec, []int{400, 0, 0}},
	} {
		t.Run(strconv.Itoa(c.ratio), func(t *testing.T) {
			r := startRatioRig(t, factory, c.ratio)
			r.queue(400, c.cost)
			assert.Equal(t, c.counts, r.tasksAfter(3960*usec, 3))
			if c.ratio < 100 {
				assert.InDelta(t, c.ratio, r.Stats().AchievedRatio(loop.Stats{}), 1e-9)
			}
		})
	}
}

func checkBudgetChange(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 0)
	r.queue(100, 10*usec)
	assert.Equal(t, []int{8}, r.tasksAfter(80*usec, 1), "the default is 50")
	require.NoError(t, r.SetIORatio(20))
	assert.Equal(t, []int{32}, r.tasksAfter(80*usec, 1))
	require.NoError(t, r.SetIORatio(80))
	for _, bad := range []int{-1, 0, 101} {
		assert.ErrorContains(t, r.SetIORatio(bad), "outside 1 to 100")
	}
	assert.Equal(t, 80, r.IORatio())
	assert.Equal(t, []int{2}, r.tasksAfter(80*usec, 1))
}

// The parts cost different powers of two, so the count names any that is wrong.
func checkIOTime(t *testing.T, factory backend.Factory) {
	const poll, process, handler, send, sleep = 1, 2, 4, 8, 16
	const unit = 10 * usec
	r := startRatioRig(t, factory, 50)
	r.tap.OnProcess = func() { r.clock.Advance(process * unit) }
	r.tap.OnFlush = func() { r.clock.Advance(send * unit) }
	r.handler = func() {
		r.queue(100, unit)
		r.clock.Advance(handler * unit)
		r.conn.write([]byte("reply"))
	}

	r.clock.Advance(poll * unit) // the loop is parked inside its poll
	assert.Len(t, r.roundWith(r.conn, "x"), poll+process+handler+send, "a poll that receives is I/O time")

	r.settle()
	r.clock.Advance(sleep * unit)
	assert.Len(t, r.roundWith(r.conn, "x"), process+handler+send, "sleep is not I/O time")

	r.settle()
	r.on(func() {})
	r.clock.Advance(poll * unit)
	r.settle()
	assert.Len(t, r.roundWith(r.conn, "x"), process+handler+send, "nor is a poll that finds nothing")
	assert.Equal(t, (poll+3*(process+handler+send))*unit, r.Stats().IOTime)
}

func checkDeadline(t *testing.T, factory backend.Factory) {
	for ioTime, want := range map[time.Duration]int{0: 1, 30*usec - 1: 3, 30 * usec: 3, 30*usec + 1: 4} {
		r := startRatioRig(t, factory, 50)
		r.queue(100, 10*usec)
		assert.Equal(t, []int{want}, r.tasksAfter(ioTime, 1), "with a budget of %v", ioTime)
	}
	r := startRatioRig(t, factory, 50)
	r.queue(200, usec)
	assert.Equal(t, []int{70, 70}, r.tasksAfter(70*usec, 2), "a microsecond is slow enough to time each task")
}

func checkQuickTasks(t *testing.T, factory backend.Factory) {
	const stride = 32
	for quick := 100; quick < 100+stride; quick += 5 {
		r := startRatioRig(t, factory, 50)
		r.queue(quick, 100*time.Nanosecond)
		r.queue(200, 10*usec)
		// The first slow task passes the deadline, unseen until its batch ends.
		count := r.tasksAfter(20*usec, 1)[0]
		assert.Greater(t, count, quick)
		assert.LessOrEqual(t, count, quick+stride)
	}
}

func checkCarry(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 50)
	r.queue(100, 250*usec)
	assert.Equal(t, []int{1, 0, 1, 0}, r.tasksAfter(100*usec, 4))

	// The share is the same however the I/O is cut into rounds.
	for _, rounds := range []int{1, 4, 40} {
		r = startRatioRig(t, factory, 80)
		r.queue(100, 70*usec)
		total := 0
		for _, count := range r.tasksAfter(4*time.Millisecond/time.Duration(rounds), rounds) {
			total += count
		}
		assert.Equal(t, 15, total, "1 ms of tasks, over %d rounds", rounds)
	}
}

func checkCarryLimit(t *testing.T, factory backend.Factory) {
	for _, ratio := range []int{20, 50, 80} {
		r := startRatioRig(t, factory, ratio)
		r.queue(10, time.Second)
		assert.Equal(t, []int{1, 0, 0, 0, 1, 0, 0, 0, 1}, r.tasksAfter(250*usec, 9), "at ratio %d", ratio)
	}
}

func checkUnusedBudget(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 50)
	r.queue(1, 10*usec)
	assert.Equal(t, []int{1, 0}, r.tasksAfter(time.Millisecond, 2))
	r.queue(100, 10*usec)
	assert.Equal(t, []int{2}, r.tasksAfter(20*usec, 1))
}

func checkNoIO(t *testing.T, factory backend.Factory) {
	for _, ratio := range []int{1, 20, 50, 80, 99} {
		r := startRatioRig(t, factory, ratio)
		r.settle()
		r.queue(1, time.Second)
		r.queue(100, 10*usec)
		assert.Len(t, r.round(), 1, "a wakeup is no event")
		assert.Len(t, r.round(), 5, "the overrun is forgiven, and the slice is 50 µs")

		r.on(func() { loopio.Of(r).Backend().Cancel(backend.Receive, r.conn.socket) })
		r.proceed(true)
		assert.Len(t, r.takeTrace(), 5, "a cancel is no event")
	}
}

func checkHundred(t *testing.T, factory backend.Factory) {
	r := startRatioRig(t, factory, 100)
	var again func()
	again = func() {
		r.note("again")
		_ = r.Execute(again) // until the shutdown refuses it
	}
	require.NoError(t, r.Execute(again))
	r.queue(500, time.Second)
	assert.Equal(t, []int{501, 1, 1}, r.tasksAfter(usec, 3))
	assert.Equal(t, []string{"again"}, r.round(), "and likewise without I/O")
}
