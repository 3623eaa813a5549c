package looprules

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/property"
	"github.com/fairloop/fairloop/loop"
)

var differentialRules = []rule{
	{"Differential/Rounds", func(t *testing.T, factory backend.Factory) { CompareRounds(t, factory) }},
	{"Differential/Sources", compareSources},
}

// A trial lends one of rapid's trials to helpers that take a testing.TB, so that
// their failures shrink and their cleanups end with the trial.
type trial struct {
	testing.TB
	rapid *rapid.T
}

func (t trial) Cleanup(fn func())                 { t.rapid.Cleanup(fn) }
func (t trial) Errorf(format string, args ...any) { t.rapid.Errorf(format, args...) }
func (t trial) Fatalf(format string, args ...any) { t.rapid.Fatalf(format, args...) }
func (t trial) FailNow()                          { t.rapid.FailNow() }

// CompareRounds delivers events step by step, so whole rounds must be equal: on
// the model, and on a loop with each of the backends.
func CompareRounds(t *testing.T, factories ...backend.Factory) {
	property.Check(t, func(rt *rapid.T) {
		scenario := scenarios.Draw(rt, "scenario")
		reference := new(script)
		reference.machine = &model{script: reference, ratio: loop.DefaultIORatio}
		want := reference.play(scenario)
		for i, factory := range factories {
			actual := new(script)
			actual.machine = startLoopMachine(trial{t, rt}, factory, actual)
			require.Equal(rt, want, actual.play(scenario), "backend %d differs from the model", i)
		}
	})
}

// A loopMachine runs a script on a real loop and real sockets.
type loopMachine struct {
	*stepper
	conns [scriptConns]*rawConn
}

func startLoopMachine(t testing.TB, factory backend.Factory, s *script) *loopMachine {
	m := &loopMachine{stepper: startStepper(t, factory, loop.Config{})}
	for i, network := range [scriptConns]string{"tcp", "unix"} {
		m.conns[i] = newRawConn(t, network, m.Loop, func(_ *rawConn, data []byte) { s.handle(i, data) })
		m.on(m.conns[i].open)
	}
	m.tap.OnSend = func(socket backend.Socket, parts [][]byte) { s.noteSend(int(socket.Slot), bytes.Join(parts, nil)) }
	m.tap.OnFlush = func() { m.spend(flushCost) }
	return m
}

func (m *loopMachine) time() time.Duration         { return m.clock.Now() }
func (m *loopMachine) spend(d time.Duration)       { m.clock.Advance(d) }
func (m *loopMachine) setRatio(ratio int)          { assert.NoError(m.t, m.SetIORatio(ratio)) }
func (m *loopMachine) write(conn int, data []byte) { m.conns[conn].write(data) }

func (m *loopMachine) submit(kind actionKind, task func()) error {
	if kind == actTurn {
		loopio.Of(m).RequestTurn(turnFunc(task))
		return nil
	}
	return map[actionKind]func(func()) error{
		actExecute: m.Execute, actLazy: m.ExecuteLazy, actTail: m.ExecuteTail, actStep: loopio.Of(m).Step,
	}[kind](task)
}

func (m *loopMachine) startTimer(kind actionKind, delay, period time.Duration, task func()) (cancel func() bool, err error) {
	var timer *loop.Timer
	switch kind {
	case actFixedRate:
		timer, err = m.ScheduleAtFixedRate(delay, period, task)
	case actFixedDelay:
		timer, err = m.ScheduleWithFixedDelay(delay, period, task)
	default:
		timer, err = m.Schedule(delay, task)
	}
	return timer.Cancel, err
}

func (m *loopMachine) turn(wait time.Duration, in *input) time.Duration {
	if m.spend(wait); in != nil {
		rig.PeerWrites(m.t, m.conns[in.Conn].peer, in.Data)
	}
	return m.proceed(in != nil)
}

func (m *loopMachine) finish() (received [scriptConns][]byte) {
	m.beginShutdown()
	m.proceed(true)
	require.Equal(m.t, loop.Terminated, m.State())
	for i, conn := range m.conns {
		var err error
		received[i], err = io.ReadAll(conn.peer)
		require.NoError(m.t, err)
	}
	return received
}

// compareSources lets the loop run freely. Backends may then cut a stream into
// different reads and interleave sockets differently, so it compares what each
// source delivered, through a task for each read, with what went in.
func compareSources(t *testing.T, factory backend.Factory) {
	stream := rig.SeededBytes(12 * 32 << 10)
	property.Check(t, func(rt *rapid.T) {
		t := trial{t, rt}
		l := looptest.Start(t, loop.Config{NewBackend: factory, IORatio: rapid.IntRange(1, 100).Draw(rt, "ratio")})
		networks := rapid.SliceOfN(rapid.SampledFrom([]string{"tcp", "unix"}), 1, 4).Draw(rt, "networks")
		conns, sent, received := make([]*rawConn, len(networks)), make([][]byte, len(networks)), make([][]byte, len(networks))
		for i, network := range networks {
			conns[i] = newRawConn(t, network, l, func(_ *rawConn, data []byte) {
				data = slices.Clone(data)
				assert.NoError(t, l.Execute(func() { received[i] = append(received[i], data...) }))
			})
			looptest.On(t, l, conns[i].open)
		}
		offset := 0
		for _, size := range rapid.SliceOfN(rapid.IntRange(1, 32<<10), 0, 12).Draw(rt, "writes") {
			i, data := rapid.IntRange(0, len(conns)-1).Draw(rt, "conn"), stream[offset:offset+size]
			rig.PeerWrites(t, conns[i].peer, string(data))
			sent[i], offset = append(sent[i], data...), offset+size
		}
		for _, conn := range conns {
			require.NoError(t, conn.peer.(interface{ CloseWrite() error }).CloseWrite())
			_, err := conn.peer.Read(make([]byte, 1))
			require.Equal(t, io.EOF, err)
		}
		require.NoError(t, l.Shutdown(looptest.Context(t)))
		require.True(t, slices.EqualFunc(sent, received, bytes.Equal), "a source's bytes were lost, repeated or reordered")
	})
}
