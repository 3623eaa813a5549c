package conformance

import (
	"bytes"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// This file has the scheduler's rules that take package transport's connections.

func listenWith(t *testing.T, l *loop.Loop, onData func(c *transport.Conn, data []byte)) net.Addr {
	handler := transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		onData(c, data)
		return len(data)
	})
	server, err := transport.Listen(l, "tcp://127.0.0.1:0", handler, transport.Config{})
	require.NoError(t, err)
	return server.Addr()
}

// reply ignores a failure, which shows at the peer.
func reply(c *transport.Conn, data []byte) { _, _ = c.Write(data) }

func exchange(t *testing.T, peer net.Conn, request, want string) {
	t.Helper()
	_, err := io.WriteString(peer, request)
	require.NoError(t, err)
	require.Equal(t, want, peerReads(t, peer, len(want)))
}

func checkConnectionFlush(t *testing.T, factory backend.Factory) {
	var trace []string
	p := &tap{onSend: func(_ backend.Socket, parts [][]byte) { trace = append(trace, string(bytes.Join(parts, nil))) }}
	l := looptest.Start(t, loop.Config{NewBackend: p.over(factory), IORatio: 100})
	peerHasRead := make(chan struct{})
	release := sync.OnceFunc(func() { close(peerHasRead) })
	defer release()
	peer := rawDial(t, listenWith(t, l, func(c *transport.Conn, _ []byte) {
		reply(c, []byte("a"))
		reply(c, []byte("b"))
		assert.NoError(t, l.Execute(func() {
			<-peerHasRead // so the handler's output has left before any task ends
			reply(c, []byte("c"))
		}))
		assert.NoError(t, l.Execute(func() { reply(c, []byte("d")) }))
	}))
	exchange(t, peer, "x", "ab")
	release()
	assert.Equal(t, "cd", peerReads(t, peer, 2))
	looptest.On(t, l, func() { assert.Equal(t, []string{"ab", "cd"}, trace, "a phase's writes share one send") })
}

func checkConnectionIsolation(t *testing.T, factory backend.Factory) {
	reports := make(chan *loop.PanicError, 1)
	l := looptest.Start(t, loop.Config{NewBackend: factory, OnPanic: func(err *loop.PanicError) { reports <- err }})
	address := listenWith(t, l, func(c *transport.Conn, data []byte) {
		if data[0] == '!' {
			panic("on purpose")
		}
		reply(c, data)
	})
	before, victim, after := rawDial(t, address), rawDial(t, address), rawDial(t, address)
	peers := []net.Conn{before, victim, after}
	for _, peer := range peers {
		exchange(t, peer, "x", "x")
	}
	release := looptest.Block(t, l) // so that the three events are one batch
	for i, peer := range peers {
		exchange(t, peer, "a!b"[i:i+1], "")
	}
	release()
	assert.Equal(t, "a", peerReads(t, before, 1))
	assert.Equal(t, "b", peerReads(t, after, 1))
	assert.Contains(t, string(looptest.Await(t, reports).Stack), "checkConnectionIsolation")
	_, err := victim.Read(make([]byte, 1))
	require.Error(t, err)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	exchange(t, before, "x", "x")
}

func checkRebuildWithConnections(t *testing.T, factory backend.Factory) {
	var f flakyFactory
	l := looptest.Start(t, f.config(factory))
	address := listenWith(t, l, reply)
	const clients = 4
	stream := seededBytes(effort(1<<20, 256<<10))
	// Every wait from here on ends early, so each pause brings a rebuild, and input
	// arrives during some of them.
	looptest.On(t, l, func() { f.emptyWaits.Store(1 << 40) })
	var peers []net.Conn
	for chunk := range slices.Chunk(stream, 64<<10) {
		if len(peers) < clients {
			peers = append(peers, rawDial(t, address)) // the listener carries on too
		}
		rebuilds := l.Stats().Rebuilds
		for _, peer := range peers {
			exchange(t, peer, string(chunk[:100]), "")
		}
		looptest.Until(t, "the backend is rebuilt", func() bool { return l.Stats().Rebuilds > rebuilds })
		for _, peer := range peers {
			exchange(t, peer, string(chunk[100:]), "")
		}
		for _, peer := range peers {
			require.True(t, string(chunk) == peerReads(t, peer, len(chunk)), "the echo differs")
		}
	}
}
