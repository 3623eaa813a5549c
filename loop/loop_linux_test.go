package loop_test

import (
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/loop"
)

func TestExecuteDoesNotAllocate(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		l := looptest.Start(t, loop.Config{Backend: kind})
		ran := make(chan struct{}, 1)
		task := func() { ran <- struct{}{} }
		// Each run takes the loop through a wakeup, a round and usually a sleep.
		assert.Zero(t, testing.AllocsPerRun(2000, func() {
			if l.Execute(task) == nil {
				<-ran
			}
		}))
	})
}

func TestABusyLoopLetsGoOfFinishedTasks(t *testing.T) {
	l := looptest.Start(t, loop.Config{Spin: time.Hour}) // it never sleeps
	captured := new([256 << 10]byte)
	reference := weak.Make(captured)
	require.NoError(t, l.Execute(func() { captured[0]++ }))
	looptest.Until(t, "what the task captured is freed", func() bool {
		runtime.GC()
		return reference.Value() == nil
	})
}

// On 32-bit systems the seconds of a timespec hold only 68 years.
func TestSleepTowardADistantTimer(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		b, err := looptest.Factory(kind)()
		require.NoError(t, err)
		b.Wake()
		outcome, err := b.Wait(100 * 365 * 24 * time.Hour)
		assert.NoError(t, err)
		assert.Equal(t, backend.Woken, outcome)
		assert.NoError(t, b.Close(nil))
	})
}

// A wakeup that comes too late would write to whatever has taken over the number
// of the loop's eventfd. So after each loop, empty eventfds take over its numbers.
func TestStartAndStopWhileOthersSubmit(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		looptest.CheckLeaks(t)
		loops := 5000
		if testing.Short() {
			loops = 100
		}
		var accepted, ran atomic.Int64
		task := func() { ran.Add(1) }
		before := sys.Mappings()
		for range loops {
			l, err := loop.New(loop.Config{Backend: kind, Spin: -1, QueueSize: 16})
			require.NoError(t, err)
			var submitters sync.WaitGroup
			for range 2 {
				submitters.Go(func() {
					for tries, err := 0, error(nil); tries < 64 && !errors.Is(err, loop.ErrClosed); tries++ {
						if err = l.Execute(task); err == nil {
							accepted.Add(1)
						}
						runtime.Gosched()
					}
				})
			}
			require.NoError(t, l.Shutdown(looptest.Context(t)))
			requireNoStrayWrite(t, submitters.Wait)
			require.Equal(t, accepted.Load(), ran.Load())
		}
		assert.Equal(t, before, sys.Mappings(), "mappings leaked")
	})
}

func requireNoStrayWrite(t *testing.T, during func()) {
	var decoys [4]int
	for i := range decoys {
		var err error
		decoys[i], err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
		require.NoError(t, err)
	}
	during()
	for _, fd := range decoys {
		_, err := unix.Read(fd, make([]byte, 8))
		require.Equal(t, unix.EAGAIN, err, "something wrote to a reused descriptor")
		require.NoError(t, unix.Close(fd))
	}
}
