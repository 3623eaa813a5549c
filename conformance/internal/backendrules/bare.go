package backendrules

import (
	"bytes"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	slots   uint32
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
				_, errno := b.Network().SendNow(s.FD, nil, []byte("x"))
				assert.NotEqual(t, syscall.EBADF, errno, "Close leaves sockets open")
				b.Network().Close(s.FD)
			}
		}()
		check(t, b)
	}
}

func bareOnStreams(check func(*testing.T, *bareBackend, string)) func(*testing.T, backend.Factory) {
	return func(t *testing.T, factory backend.Factory) {
		for _, network := range rig.StreamNetworks() {
			t.Run(network, func(t *testing.T) {
				bare(func(t *testing.T, b *bareBackend) { check(t, b, network) })(t, factory)
			})
		}
	}
}

// adopt gives a stream a slot, and has it closed when the rule ends.
func (b *bareBackend) adopt(stream backend.Stream) backend.Socket {
	s := backend.Socket{FD: stream.FD, Slot: b.nextSlot(), Unix: stream.Local.IsUnix()}
	b.sockets = append(b.sockets, s)
	return s
}

func (b *bareBackend) nextSlot() uint32 {
	b.slots++
	return b.slots - 1
}

func (b *bareBackend) pair(network string) (backend.Socket, net.Conn) {
	stream, peer := rig.RawPair(b.t, b.Network(), network)
	return b.adopt(stream), peer
}

// fill sends until the stream has no room, and returns how much went.
func (b *bareBackend) fill(s backend.Socket) (sent int) {
	chunk := make([]byte, 1<<20)
	event := b.send(s, chunk)
	for ; event.Err == 0; event = b.send(s, chunk) {
		sent += event.N
	}
	assert.Equal(b.t, backend.Event{Slot: s.Slot, Op: backend.Send, Err: syscall.EAGAIN}, event)
	return sent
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
	rig.Recheck(b.Backend)
	b.turn(0)
	require.Empty(b.t, b.events)
}

func (b *bareBackend) send(s backend.Socket, parts ...[]byte) backend.Event {
	b.Send(s, parts)
	require.NoError(b.t, b.Flush(b.keep))
	require.Len(b.t, b.events, 1, "Flush delivers the send, and nothing else")
	return b.next()
}
