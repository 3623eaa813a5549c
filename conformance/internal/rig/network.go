package rig

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/memnet"
	"github.com/fairloop/fairloop/internal/posix"
	"github.com/fairloop/fairloop/portable"
)

// memory is where peers live while the in-memory backend is under test. The suite has the
// process to itself, as its leak check needs.
var memory *memnet.Network

// UseMemory puts peers on a new in-memory network until the test ends, and returns the
// factory of the backends on it.
func UseMemory(t testing.TB) backend.Factory {
	memory = memnet.New()
	t.Cleanup(func() { memory = nil })
	return portable.Over(memory)
}

// Dial is net.Dial on the network under test.
func Dial(network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), looptest.Patience)
	defer cancel()
	if memory != nil {
		return memory.Dial(ctx, network, address, nil, backend.Options{})
	}
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, network, address)
	return conn, posix.Error(err)
}

// Listen is net.Listen on the network under test.
func Listen(network, address string) (net.Listener, error) {
	if memory != nil {
		return memory.Listen(network, address, backend.Options{})
	}
	return net.Listen(network, address)
}

// ListenPacket is net.ListenPacket on the network under test.
func ListenPacket(network, address string) (net.PacketConn, error) {
	if memory != nil {
		return memory.ListenPacket(network, address, backend.Options{})
	}
	return net.ListenPacket(network, address)
}

// TempPath returns a name in a new directory.
func TempPath(t testing.TB) string { return filepath.Join(looptest.TempDir(t), "s") }

// FreeAddress returns an address on "tcp" or "unix". Most rules take a Unix socket only
// because it delivers at once, so TCP stands in where there is none.
func FreeAddress(t testing.TB, network string) string {
	if network == "unix" && UnixSockets.Present() {
		return "unix://" + TempPath(t)
	}
	return "tcp://127.0.0.1:0"
}

// StreamNetworks returns "tcp", and "unix" if there is that.
func StreamNetworks() []string {
	if UnixSockets.Present() {
		return []string{"tcp", "unix"}
	}
	return []string{"tcp"}
}

// ClosedPort returns a TCP address that is bound but does not listen, so that nothing else can.
func ClosedPort(t testing.TB) netip.AddrPort {
	listener := RawListener(t, "tcp")
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	dial := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).Dial
	if memory != nil {
		dial = Dial
	}
	holder, err := dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, holder.Close()) })
	return backend.AddressOf(holder.LocalAddr()).IP
}

// ReadNow is a read that fails with EAGAIN rather than wait.
func ReadNow(peer net.Conn, p []byte) (int, syscall.Errno) {
	if c, ok := peer.(*memnet.Conn); ok {
		return c.ReadNow(p)
	}
	return withoutWaiting(peer, readNow, p)
}

// WriteNow is a write that fails with EAGAIN rather than wait.
func WriteNow(peer net.Conn, p []byte) (int, syscall.Errno) {
	if c, ok := peer.(*memnet.Conn); ok {
		return c.WriteNow([][]byte{p})
	}
	return withoutWaiting(peer, writeNow, p)
}

func withoutWaiting(peer net.Conn, call func(uintptr, []byte) (int, error), p []byte) (n int, errno syscall.Errno) {
	raw, err := peer.(syscall.Conn).SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { n, err = call(fd, p) }) != nil {
		return 0, syscall.EBADF
	}
	errno, _ = errors.AsType[syscall.Errno](err)
	return max(n, 0), posix.Errno(errno)
}

// SocketHeap returns what the network itself keeps on the heap for a connection with the
// smallest buffers. A kernel keeps that elsewhere.
func SocketHeap() int {
	if memory != nil {
		return 6 << 10
	}
	return 0
}

// FullSocketHeap is SocketHeap for a connection whose default buffers are full.
func FullSocketHeap() int {
	if memory != nil {
		return 512 << 10
	}
	return 0
}
