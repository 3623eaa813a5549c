// Package looptest holds what the tests of every package share: each backend in
// turn, loops that end with their test, a manual clock, waits and a leak check.
package looptest

import (
	"context"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/epoll"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/portable"
	"github.com/fairloop/fairloop/uring"
)

var probeUring = sync.OnceValue(func() error {
	_, err := uring.Probe()
	return err
})

// Require skips the test where a backend cannot run. If the variable CI is set,
// a blocked io_uring fails it instead.
func Require(t testing.TB, kind backend.Kind) {
	t.Helper()
	if runtime.GOOS != "linux" && (kind == backend.Uring || kind == backend.Epoll) {
		t.Skip(kind, "needs Linux")
	}
	if kind != backend.Uring || probeUring() == nil {
		return
	}
	if os.Getenv("CI") != "" {
		t.Fatal(probeUring())
	}
	t.Skip(probeUring())
}

// Kinds returns the built-in backends of this system.
func Kinds() []backend.Kind {
	if runtime.GOOS != "linux" {
		return []backend.Kind{backend.Portable}
	}
	return []backend.Kind{backend.Uring, backend.Epoll, backend.Portable}
}

// Each runs body as a subtest on each of them.
func Each(t *testing.T, body func(t *testing.T, kind backend.Kind)) {
	t.Helper()
	for _, kind := range Kinds() {
		t.Run(kind.String(), func(t *testing.T) {
			Require(t, kind)
			body(t, kind)
		})
	}
}

// Factory returns the factory of any kind but Auto.
func Factory(kind backend.Kind) backend.Factory {
	return map[backend.Kind]backend.Factory{backend.Uring: uring.New, backend.Epoll: epoll.New, backend.Portable: portable.New}[kind]
}

// Start starts a loop that is shut down when the test ends.
func Start(t testing.TB, config loop.Config) *loop.Loop {
	t.Helper()
	Require(t, config.Backend)
	l, err := loop.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { abort(t, l.Shutdown, l) })
	return l
}

// StartGroup starts a group that is shut down when the test ends.
func StartGroup(t testing.TB, config loop.GroupConfig) *loop.Group {
	t.Helper()
	Require(t, config.Backend)
	g, err := loop.NewGroup(config)
	require.NoError(t, err)
	t.Cleanup(func() { abort(t, g.Shutdown, g) })
	return g
}

// abort does not drain, since a test may leave peers that never close.
func abort(t testing.TB, shutdown func(context.Context) error, set loop.Set) {
	t.Helper()
	expired, cancel := context.WithCancel(context.Background())
	cancel()
	_ = shutdown(expired) // the result is read below, once there is one
	for _, l := range set.Loops() {
		Await(t, l.Done())
	}
	require.NoError(t, shutdown(context.Background()))
}

// On runs fn as a task and waits for it. A panic in fn fails the test.
func On(t testing.TB, l *loop.Loop, fn func()) {
	t.Helper()
	_, err := loop.Call(Context(t), l, func() (struct{}, error) {
		fn()
		return struct{}{}, nil
	})
	require.NoError(t, err)
}

// Block holds the loop inside a task until release is called or the test ends.
func Block(t testing.TB, l *loop.Loop) (release func()) {
	t.Helper()
	entered, released := make(chan struct{}), make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	require.NoError(t, l.Execute(func() {
		close(entered)
		<-released
	}))
	Await(t, entered)
	return release
}
