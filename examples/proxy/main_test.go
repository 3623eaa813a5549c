package main

import (
	"bytes"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/posix"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// eachDirection runs body on each backend, with the client and then the upstream as a.
func eachDirection(t *testing.T, body func(t *testing.T, a, b *net.TCPConn)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(t, err)
		defer listener.Close()
		deadline := time.Now().Add(looptest.Patience)
		require.NoError(t, listener.SetDeadline(deadline))
		proxy := exampletest.Start(t, kind, "-to", listener.Addr().String())
		for first := range 2 {
			client := proxy.Dial(t).TCPConn
			upstream, err := listener.AcceptTCP()
			require.NoError(t, err)
			t.Cleanup(func() { _ = upstream.Close() })
			require.NoError(t, upstream.SetDeadline(deadline))
			ends := [2]*net.TCPConn{client, upstream}
			body(t, ends[first], ends[1-first])
		}
	})
}

// transfer sends data and FIN, and expects both at the other end.
func transfer(t *testing.T, from, to *net.TCPConn, data []byte) {
	sent := make(chan error, 1)
	go func() {
		_, err := from.Write(data)
		if err == nil {
			err = from.CloseWrite()
		}
		sent <- err
	}()
	got, err := io.ReadAll(to)
	require.NoError(t, err)
	require.NoError(t, <-sent)
	assert.True(t, bytes.Equal(data, got), "sent %d bytes, got %d", len(data), len(got))
}

func TestReplyFollowsHalfClose(t *testing.T) {
	eachDirection(t, func(t *testing.T, a, b *net.TCPConn) {
		transfer(t, a, b, bytes.Repeat([]byte("request"), 300_000))
		transfer(t, b, a, bytes.Repeat([]byte("a reply"), 300_000))
	})
}

func TestResetIsPassedOn(t *testing.T) {
	looptest.NeedResets(t)
	eachDirection(t, func(t *testing.T, a, b *net.TCPConn) {
		_, err := a.Write([]byte("x"))
		require.NoError(t, err)
		_, err = b.Read(make([]byte, 1))
		require.NoError(t, err)
		require.NoError(t, a.SetLinger(0))
		require.NoError(t, a.Close())
		_, err = io.ReadAll(b)
		assert.ErrorIs(t, posix.Error(err), syscall.ECONNRESET)
	})
}

func TestMalformedUpstreamIsFoundWithoutDialling(t *testing.T) {
	l := looptest.Start(t, loop.Config{})
	assert.ErrorIs(t, checkAddress(l, "127.0.0.1"), transport.ErrBadAddress)
	assert.NoError(t, checkAddress(l, "unix:///dev/null/upstream"))
}

func TestSenderWaitsForReader(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		upstream := k.NewUpstream("upstream.example:80")
		ends := []*fairtest.Peer{k.Connect(proxy{to: "upstream.example:80"}, transport.Config{}), upstream.Next()}
		data := strings.Repeat("0123456789", 400_000)
		for i, sender := range ends {
			reader := ends[1-i]
			reader.StopReading()
			sender.Send(data)
			assert.Greater(t, sender.Unsent(), len(data)/2, "the proxy reads without end")
			reader.ResumeReading()
			reader.Expect(data)
		}
	})
}

func TestMissingUpstreamResetsTheClient(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		client := k.Connect(proxy{to: "nowhere.example:80"}, transport.Config{})
		assert.ErrorIs(t, client.Err(), syscall.ECONNRESET)
	})
}
