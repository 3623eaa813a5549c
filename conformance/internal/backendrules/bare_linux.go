package backendrules

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
)

// A bareBackend drives a backend from the test's goroutine, and keeps its events.
type bareBackend struct {
	backend.Backend
	t       *testing.T
	factory backend.Factory
	sockets []backend.Socket
	events  []backend.Event
}

func bare(check func(*testing.T, *bareBackend)) func(*testing.T, backend.Factory) {
	return func(t *testing.T, factory backend.Factory) {
		made, err := factory()
		require.NoError(t, err)
		b := &bareBackend{Backend: made, t: t, factory: factory}
		defer func() {
			assert.NoError(t, b.Close(b.keep))
			for _, s := range b.sockets {
				assert.NoError(t, unix.Close(int(s.FD)), "Close leaves sockets open")
			}
		}()
		check(t, b)
	}
}

func bareOnStreams(check func(*testing.T, *bareBackend, string)) func(*testing.T, backend.Factory) {
	return func(t *testing.T, factory backend.Factory) {
		for _, network := range []string{"tcp", "unix"} {
			t.Run(network, func(t *testing.T) {
				bare(func(t *testing.T, b *bareBackend) { check(t, b, network) })(t, factory)
			})
		}
	}
}

func (b *bareBackend) adopt(s backend.Socket) backend.Socket {
	s.Slot = uint32(len(b.sockets))
	b.sockets = append(b.sockets, s)
	return s
}

func (b *bareBackend) pair(network string) (backend.Socket, net.Conn) {
	s, peer := rig.RawPair(b.t, network)
	return b.adopt(s), peer
}

func (b *bareBackend) keep(event *backend.Event) {
	kept := *event
	kept.Data = bytes.Clone(event.Data)
	b.events = append(b.events, kept)
}

func (b *bareBackend) turn(timeout time.Duration) {
	outcome, err := b.Wait(timeout)
	require.NoError(b.t, err)
	if outcome == backend.Ready {
		b.Process(b.keep)
	}
}

func (b *bareBackend) next() backend.Event {
	b.t.Helper()
	for end := time.Now().Add(looptest.Patience); len(b.events) == 0; b.turn(looptest.Patience) {
		require.True(b.t, time.Now().Before(end), "no event came")
	}
	event := b.events[0]
	b.events = b.events[1:]
	return event
}

// untilLast returns the bytes of a receive, and its last event.
func (b *bareBackend) untilLast() (data []byte, last backend.Event) {
	for last = b.next(); last.More; last = b.next() {
		require.NotEmpty(b.t, last.Data)
		data = append(data, last.Data...)
	}
	return data, last
}

func (b *bareBackend) requireSilence() {
	b.t.Helper()
	b.turn(0)
	require.Empty(b.t, b.events)
}

func (b *bareBackend) send(s backend.Socket, parts ...[]byte) backend.Event {
	b.Send(s, parts)
	require.NoError(b.t, b.Flush(b.keep))
	require.Len(b.t, b.events, 1, "Flush delivers the send, and nothing else")
	return b.next()
}
