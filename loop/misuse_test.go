package loop_test

import (
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/race"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func TestLoopOnlyMethodsPanicOffTheLoopInRaceBuilds(t *testing.T) {
	l := looptest.Start(t, loop.Config{})
	looptest.Block(t, l) // so that an unchecked call harms nothing
	timeout, check := l.NewTimeout(func() {}), assert.NotPanics
	if race.Enabled {
		check = assert.Panics
	}
	check(t, func() { timeout.Reset(time.Hour) })
	check(t, func() { timeout.Stop() })
}

func TestGoexitInACallbackAbortsTheLoop(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for name, exit := range map[string]func(l *loop.Loop, client net.Conn) error{
			"task": func(l *loop.Loop, _ net.Conn) error { return l.Execute(runtime.Goexit) },
			"step": func(l *loop.Loop, _ net.Conn) error { return loopio.Of(l).Step(runtime.Goexit) },
			"timer": func(l *loop.Loop, _ net.Conn) error {
				_, err := l.ScheduleAtFixedRate(0, time.Millisecond, runtime.Goexit)
				return err
			},
			"handler": func(_ *loop.Loop, client net.Conn) error {
				_, err := io.WriteString(client, "!")
				return err
			},
		} {
			t.Run(name, func(t *testing.T) {
				looptest.CheckLeaks(t)
				var reports []error
				l := looptest.Start(t, loop.Config{Backend: kind, OnPanic: func(err *loop.PanicError) { reports = append(reports, err) }})
				server, err := transport.Listen(l, "127.0.0.1:0", transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
					if data[0] == '!' {
						runtime.Goexit()
					}
					_, _ = c.Write(data) // the client reads it
					return len(data)
				}), transport.Config{})
				require.NoError(t, err)
				client, err := net.Dial("tcp", server.Addr().String())
				require.NoError(t, err)
				defer client.Close()
				_, err = io.WriteString(client, "x")
				require.NoError(t, err)
				_, err = client.Read(make([]byte, 1))
				require.NoError(t, err)

				hookRan := false
				require.NoError(t, l.OnShutdown(runtime.Goexit))
				require.NoError(t, l.OnShutdown(func() { hookRan = true }))
				require.NoError(t, exit(l, client))
				looptest.Await(t, l.Done())
				require.Len(t, reports, 2)
				assert.ErrorContains(t, reports[0], "Goexit")
				assert.True(t, hookRan)
				_, err = client.Read(make([]byte, 1))
				assert.Error(t, err)
			})
		}
	})
}
