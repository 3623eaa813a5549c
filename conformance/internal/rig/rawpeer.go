package rig

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// RawListener listens on a free loopback port or Unix name.
func RawListener(t testing.TB, network string) net.Listener {
	network, address, _ := strings.Cut(FreeAddress(t, network), "://")
	listener, err := Listen(network, address)
	require.NoError(t, err)
	return listener
}

// RawDial returns a client that ends with the test.
func RawDial(t testing.TB, address net.Addr) net.Conn {
	peer, err := Dial(address.Network(), address.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	require.NoError(t, peer.SetDeadline(time.Now().Add(looptest.Patience)))
	return peer
}

// RawPair returns the two ends of a stream: one for a backend, one for the test.
func RawPair(t testing.TB, into backend.Network, network string) (backend.Stream, net.Conn) {
	listener := RawListener(t, network)
	peer := RawDial(t, listener.Addr())
	accepted, err := listener.Accept()
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	stream, err := into.Adopt(accepted, backend.Options{NoDelay: true})
	require.NoError(t, err)
	return stream, peer
}

// PeerWrites sends all of data.
func PeerWrites(t testing.TB, peer net.Conn, data string) {
	t.Helper()
	_, err := io.WriteString(peer, data)
	require.NoError(t, err)
}

// PeerReads waits for exactly count bytes.
func PeerReads(t testing.TB, peer net.Conn, count int) string {
	t.Helper()
	data := make([]byte, count)
	_, err := io.ReadFull(peer, data)
	require.NoError(t, err)
	return string(data)
}

// WriteAndClose feeds a peer from another goroutine.
func WriteAndClose(peer net.Conn, data []byte) {
	go func() {
		_, _ = peer.Write(data) // the reader notices what is missing
		_ = peer.Close()
	}()
}

// ListenWith serves TCP through package transport, without a scene.
func ListenWith(t *testing.T, l *loop.Loop, onData func(c *transport.Conn, data []byte)) net.Addr {
	handler := transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		onData(c, data)
		return len(data)
	})
	server, err := transport.Listen(l, "tcp://127.0.0.1:0", handler, transport.Config{})
	require.NoError(t, err)
	return server.Addr()
}

// Reply ignores a failure, which shows at the peer.
func Reply(c *transport.Conn, data []byte) { _, _ = c.Write(data) }

// Exchange sends request, and requires want in return.
func Exchange(t *testing.T, peer net.Conn, request, want string) {
	t.Helper()
	PeerWrites(t, peer, request)
	require.Equal(t, want, PeerReads(t, peer, len(want)))
}
