package sys

import (
	"io"
	"net"
	"net/netip"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
)

// A lingering close ends at any signal, so no call shows that it would have waited. The
// option does, on a copy of the socket.
func TestCloseDoesNotLinger(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	peer, err := listener.Accept()
	require.NoError(t, err)
	defer peer.Close()
	require.NoError(t, conn.SetLinger(60))
	first, err := DuplicateOf(conn)
	require.NoError(t, err)
	last, err := DuplicateOf(conn)
	require.NoError(t, err)
	_, err = conn.Write([]byte("all of it"))
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	ExpectAnyOption()
	Close(first)
	linger, err := unix.GetsockoptLinger(int(last), unix.SOL_SOCKET, unix.SO_LINGER)
	require.NoError(t, err)
	assert.Zero(t, linger.Onoff)
	Close(last)
	got, err := io.ReadAll(peer)
	require.NoError(t, err)
	assert.Equal(t, "all of it", string(got))
}

func TestZonesFollowARenamedInterface(t *testing.T) {
	opened := make(chan error)
	var fd int
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its namespace
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			fd, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		}
		opened <- err
	}()
	if err := <-opened; err != nil {
		t.Skip("it needs a network namespace:", err)
	}
	socket, address := int32(fd), netip.MustParseAddr("fe80::1").As16()
	defer Close(socket)
	assert.Equal(t, "fe80::1%lo", zoned(socket, address, 1).String())
	assert.EqualValues(t, 1, zoneIndex(socket, "lo"))

	var rename unix.Ifreq
	copy(bytesOf(&rename), "lo")
	copy(bytesOf(&rename)[unix.IFNAMSIZ:], "renamed")
	require.NoError(t, unix.IoctlIfreq(fd, unix.SIOCSIFNAME, &rename))
	assert.Equal(t, "fe80::1%renamed", zoned(socket, address, 1).String())
	assert.EqualValues(t, 1, zoneIndex(socket, "renamed"))
	assert.Zero(t, zoneIndex(socket, "lo"))
	assert.Equal(t, "fe80::1%999", zoned(socket, address, 999).String())
	assert.EqualValues(t, 999, zoneIndex(socket, "999"))
}

func FuzzParseControl(f *testing.F) {
	control := appendControl(make([]byte, 0, 256), unix.SOL_UDP, unix.UDP_GRO, int32(1200))
	f.Add(appendSource(-1, control, netip.MustParseAddr("127.0.0.2")))
	f.Add(appendSource(-1, make([]byte, 0, 256), netip.MustParseAddr("fe80::1%1")))
	f.Fuzz(func(t *testing.T, control []byte) {
		var d backend.Datagram
		parseControl(-1, control, &d)
		assert.False(t, d.Source.IsValid() && !d.Destination.IsValid(), "a source without a destination")
	})
}
