package kernel_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/backend/kernel"
)

// A program may inherit a connection when package net can no longer name its peer.
func TestAdoptAfterAReset(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "::1"} {
		t.Run(host, func(t *testing.T) {
			listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err != nil && host == "::1" {
				t.Skip("it needs IPv6:", err)
			}
			require.NoError(t, err)
			defer listener.Close()
			conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
			require.NoError(t, err)
			defer conn.Close()
			peer, err := listener.Accept()
			require.NoError(t, err)
			require.NoError(t, peer.(*net.TCPConn).SetLinger(0))
			require.NoError(t, peer.Close())
			_, err = conn.Read(make([]byte, 1))
			require.ErrorIs(t, err, syscall.ECONNRESET)
			file, err := conn.File()
			require.NoError(t, err)
			defer file.Close()
			inherited, err := net.FileConn(file)
			require.NoError(t, err)

			stream, err := kernel.Network{}.Adopt(inherited, backend.Options{})
			require.NoError(t, err)
			defer kernel.Network{}.Close(stream.FD)
			assert.Equal(t, backend.AddressOf(listener.Addr()), stream.Peer)
		})
	}
}
