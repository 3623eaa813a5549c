//go:build linux

package main

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

func TestUDPIsServedOnEveryLoopAndByOneServer(t *testing.T) {
	looptest.NeedUDP(t)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, loops := range []int{1, 3} {
			t.Run(fmt.Sprint(loops), func(t *testing.T) {
				looptest.CheckLeaks(t)
				group := looptest.StartGroup(t, loop.GroupConfig{Loops: loops, Config: loop.Config{Backend: kind}})
				echo, err := (&serveFlags{addr: "udp4://127.0.0.1:0"}).listen(group, slog.Default())
				require.NoError(t, err)
				looptest.Until(t, "each loop has one socket", func() bool {
					served := group.Loops()
					if kind == backend.Portable {
						served = served[:1] // it does not share a port
					}
					return !slices.ContainsFunc(served, func(l *loop.Loop) bool { return l.Stats().Sockets != 1 })
				})
				for range 32 { // the kernel picks a socket by the peer's port
					requireEcho(t, dial(t, "udp", strings.TrimPrefix(echo.url, "udp://")))
				}

				_, err = (&serveFlags{addr: echo.url}).listen(group, slog.Default())
				assert.ErrorIs(t, err, syscall.EADDRINUSE)
			})
		}
	})
}
