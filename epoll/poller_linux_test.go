package epoll

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

// A porch that stayed armed would wake a thread of the runtime for every packet.
func TestPorchIsDisarmedAfterEachKindOfSleep(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"event": time.Nanosecond, "wake": backend.Forever} {
		t.Run(name, func(t *testing.T) {
			p, err := newPoller()
			require.NoError(t, err)
			defer func() { assert.NoError(t, p.close()) }()
			if timeout == backend.Forever {
				p.onPorch = func(fd uintptr) bool {
					defer p.wake() // once the porch is armed
					return p.checkPorch(fd)
				}
			}
			_, woken, err := p.wait(timeout)
			require.NoError(t, err)
			require.Equal(t, timeout == backend.Forever, woken)

			traffic, err := sys.NewEvent()
			require.NoError(t, err)
			defer sys.Close(traffic)
			require.Zero(t, p.control(unix.EPOLL_CTL_ADD, traffic, unix.EPOLLIN, 0))
			sys.Signal(traffic)
			assert.False(t, p.takePorchEvent())
		})
	}
}
