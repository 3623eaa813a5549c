package looprules

import (
	"bytes"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var roundRules = []rule{
	{"Round/Phases", checkPhases},
	{"Round/Select", checkSelect},
	{"Round/Flush/Phases", checkFlushPhases},
	{"Round/Flush/Connection", checkConnectionFlush},
	{"Round/Isolation/Connection", checkConnectionIsolation},
	{"Round/Isolation/Tasks", checkTaskIsolation},
	{"Round/Isolation/Log", checkPanicLog},
}

func checkPhases(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{IORatio: 100})
	callback := func(name string) func() {
		return func() { s.note("%s in %v, on the loop: %v", name, s.Stats().Phase, s.InLoop()) }
	}
	w := s.attach(func(*rawConn, []byte) { callback("handler")() })
	require.NoError(t, s.ExecuteTail(callback("tail")))
	s.schedule(0, callback("timer"))
	require.NoError(t, s.Execute(callback("task")))
	assert.Equal(t, []string{
		"handler in process, on the loop: true",
		"task in tasks, on the loop: true",
		"timer in tasks, on the loop: true",
		"tail in tasks, on the loop: true",
	}, s.roundWith(w, "x"))
	assert.Equal(t, loop.PhaseSelect, s.Stats().Phase)
}

func checkSelect(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{})
	for name, submit := range map[string]func(func()) error{
		"task": s.Execute, "tail": s.ExecuteTail, "control": loopio.Of(s).Post,
		"timer": func(task func()) error {
			_, err := s.Schedule(0, task)
			return err
		},
	} {
		s.on(func() {})
		sleeps := s.tap.Sleeps.Load()
		require.NoError(t, submit(s.task(name, 0)))
		assert.Equal(t, []string{name}, s.round())
		assert.Equal(t, sleeps, s.tap.Sleeps.Load(), "it blocked while a %s was due", name)
	}

	require.NoError(t, s.ExecuteLazy(func() {}))
	assert.Equal(t, backend.Forever, s.step(), "a lazy task is not due")
	s.schedule(time.Hour, func() {})
	assert.Equal(t, time.Hour, s.step())
	s.schedule(250*time.Microsecond, func() {})
	assert.Equal(t, 250*time.Microsecond, s.step(), "the nearest deadline, not rounded")
	s.clock.Advance(249 * time.Microsecond)
	assert.Equal(t, time.Microsecond, s.step())
}

func checkFlushPhases(t *testing.T, factory backend.Factory) {
	s := startStepper(t, factory, loop.Config{IORatio: 100})
	w := s.attach(func(w *rawConn, _ []byte) {
		w.write([]byte("a"))
		w.write([]byte("b"))
	})
	s.tap.OnSend = func(_ backend.Socket, parts [][]byte) { s.note("send %s", bytes.Join(parts, nil)) }
	s.tap.OnFlush = func() { s.note("flush") }
	require.NoError(t, s.Execute(func() {
		s.note("task")
		w.write([]byte("c"))
	}))
	require.NoError(t, s.ExecuteTail(func() { w.write([]byte("d")) }))
	assert.Equal(t, []string{"send ab", "flush", "task", "send cd", "flush"}, s.roundWith(w, "x"))
	assert.Equal(t, "abcd", rig.PeerReads(t, w.peer, 4), "it all left before the next wait")
}

func checkTaskIsolation(t *testing.T, factory backend.Factory) {
	var reports []*loop.PanicError
	s := startStepper(t, factory, loop.Config{OnPanic: func(err *loop.PanicError) { reports = append(reports, err) }})
	cause := errors.New("on purpose")
	explode := func() { panic(cause) }
	const tasks = 100 // they take no time, so they run in batches
	for range tasks {
		require.NoError(t, s.Execute(explode))
		s.queue(1, 0)
	}
	s.schedule(0, explode)
	require.NoError(t, loopio.Of(s).Post(explode))
	require.NoError(t, s.ExecuteTail(explode))
	require.NoError(t, s.ExecuteTail(s.task("tail", 0)))
	assert.Len(t, s.round(), tasks+1, "the round goes on")
	require.Len(t, reports, tasks+3)
	for _, report := range reports {
		require.ErrorIs(t, report, cause)
		require.Contains(t, string(report.Stack), "checkTaskIsolation")
	}
}

func checkPanicLog(t *testing.T, factory backend.Factory) {
	for name, hook := range map[string]func(*loop.PanicError){
		"in the task": nil,
		"in the hook": func(*loop.PanicError) { panic("in the hook") },
	} {
		var log bytes.Buffer
		s := startStepper(t, factory, loop.Config{OnPanic: hook, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		s.on(func() { panic("in the task") })
		assert.Contains(t, log.String(), `panic="`+name+`"`)
		assert.Contains(t, log.String(), "checkPanicLog")
	}
}

func checkConnectionFlush(t *testing.T, factory backend.Factory) {
	var trace []string
	p := &rig.Tap{OnSend: func(_ backend.Socket, parts [][]byte) { trace = append(trace, string(bytes.Join(parts, nil))) }}
	l := looptest.Start(t, loop.Config{NewBackend: p.Over(factory), IORatio: 100})
	peerHasRead := make(chan struct{})
	release := sync.OnceFunc(func() { close(peerHasRead) })
	defer release()
	peer := rig.RawDial(t, rig.ListenWith(t, l, func(c *transport.Conn, _ []byte) {
		rig.Reply(c, []byte("a"))
		rig.Reply(c, []byte("b"))
		assert.NoError(t, l.Execute(func() {
			<-peerHasRead // so the handler's output has left before any task ends
			rig.Reply(c, []byte("c"))
		}))
		assert.NoError(t, l.Execute(func() { rig.Reply(c, []byte("d")) }))
	}))
	rig.Exchange(t, peer, "x", "ab")
	release()
	assert.Equal(t, "cd", rig.PeerReads(t, peer, 2))
	looptest.On(t, l, func() { assert.Equal(t, []string{"ab", "cd"}, trace, "a phase's writes share one send") })
}

func checkConnectionIsolation(t *testing.T, factory backend.Factory) {
	reports := make(chan *loop.PanicError, 1)
	l := looptest.Start(t, loop.Config{NewBackend: factory, OnPanic: func(err *loop.PanicError) { reports <- err }})
	address := rig.ListenWith(t, l, func(c *transport.Conn, data []byte) {
		if data[0] == '!' {
			panic("on purpose")
		}
		rig.Reply(c, data)
	})
	before, victim, after := rig.RawDial(t, address), rig.RawDial(t, address), rig.RawDial(t, address)
	peers := []net.Conn{before, victim, after}
	for _, peer := range peers {
		rig.Exchange(t, peer, "x", "x")
	}
	release := looptest.Block(t, l) // so that the three events are one batch
	for i, peer := range peers {
		rig.PeerWrites(t, peer, "a!b"[i:i+1])
	}
	release()
	assert.Equal(t, "a", rig.PeerReads(t, before, 1))
	assert.Equal(t, "b", rig.PeerReads(t, after, 1))
	assert.Contains(t, string(looptest.Await(t, reports).Stack), "checkConnectionIsolation")
	_, err := victim.Read(make([]byte, 1))
	require.Error(t, err)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	rig.Exchange(t, before, "x", "x")
}
