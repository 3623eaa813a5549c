package portable_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/portable"
	"github.com/fairloop/fairloop/transport"
)

// The conformance suite tests this backend on the system's sockets and in memory. These tests
// also run under js/wasm, and cover a System that has nothing but package net's interfaces.

var echo = transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // a failure shows at the peer
	return len(data)
})

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// plain is package net with its descriptors hidden.
type plain struct{}

type plainListener struct{ *net.TCPListener }

func (l plainListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	return struct{ halfCloser }{conn}, err
}

func (plain) Listen(network, address string, _ backend.Options) (net.Listener, error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	return struct{ net.Listener }{plainListener{l.(*net.TCPListener)}}, nil
}

func (plain) ListenPacket(network, address string, _ backend.Options) (net.PacketConn, error) {
	conn, err := net.ListenPacket(network, address)
	return struct{ net.PacketConn }{conn}, err
}

func (plain) Dial(ctx context.Context, network, address string, _ *net.Resolver, _ backend.Options) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return struct{ halfCloser }{conn.(halfCloser)}, nil
}

func (plain) TakeOver(socket io.Closer) (io.Closer, error) { return socket, nil }

// pollable leaves a UDP socket its descriptor, which is how macOS and Windows move datagrams.
type pollable struct{ plain }

func (pollable) ListenPacket(network, address string, _ backend.Options) (net.PacketConn, error) {
	conn, err := net.ListenPacket(network, address)
	udp, _ := conn.(*net.UDPConn)
	return struct{ *net.UDPConn }{udp}, err
}

func eachSystem(t *testing.T, body func(t *testing.T, l *loop.Loop)) {
	for name, factory := range map[string]backend.Factory{"host": portable.New, "plain": portable.Over(plain{}), "pollable": portable.Over(pollable{})} {
		t.Run(name, func(t *testing.T) {
			looptest.CheckLeaks(t)
			body(t, looptest.Start(t, loop.Config{NewBackend: factory}))
		})
	}
}

func dial(t *testing.T, addr net.Addr) net.Conn {
	peer, err := net.Dial(addr.Network(), addr.String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	require.NoError(t, peer.SetDeadline(time.Now().Add(looptest.Patience)))
	return peer
}

func requireEcho(t *testing.T, addr net.Addr) {
	peer, want := dial(t, addr), noise(1<<20)
	go func() {
		if _, err := peer.Write(want); assert.NoError(t, err) {
			assert.NoError(t, peer.(halfCloser).CloseWrite())
		}
	}()
	got, err := io.ReadAll(peer)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got), "sent %d bytes, got %d", len(want), len(got))
}

func TestAutoPicksItOffLinux(t *testing.T) {
	assert.Equal(t, runtime.GOOS != "linux", looptest.Start(t, loop.Config{}).Backend() == backend.Portable)
}

func TestEcho(t *testing.T) {
	eachSystem(t, func(t *testing.T, l *loop.Loop) {
		server, err := transport.Listen(l, "127.0.0.1:0", echo, transport.Config{})
		require.NoError(t, err)
		requireEcho(t, server.Addr())
		require.NoError(t, server.Shutdown(looptest.Context(t)))
	})
}

func TestUnixEcho(t *testing.T) {
	path := filepath.Join(looptest.TempDir(t), "s")
	server, err := transport.Listen(looptest.Start(t, loop.Config{Backend: backend.Portable}), "unix://"+path, echo, transport.Config{})
	if runtime.GOOS == "windows" && errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err) // as under Wine
	}
	require.NoError(t, err)
	requireEcho(t, server.Addr())
}

func TestDatagramEcho(t *testing.T) {
	looptest.NeedUDP(t)
	eachSystem(t, func(t *testing.T, l *loop.Loop) {
		server, err := transport.ListenPacket(l, "127.0.0.1:0", transport.PacketHandlerFunc(func(c *transport.PacketConn, data []byte, from netip.AddrPort) {
			assert.NoError(t, c.WriteTo(data, from))
		}), transport.PacketConfig{})
		require.NoError(t, err)
		peer, got := dial(t, server.Addr()), make([]byte, 9000)
		for _, sizes := range [][]int{{1}, {1200, 2, 8000}} {
			for _, size := range sizes {
				_, err := peer.Write(noise(size))
				require.NoError(t, err)
			}
			for _, size := range sizes {
				n, err := peer.Read(got)
				require.NoError(t, err)
				require.Equal(t, noise(size), got[:n])
			}
		}
	})
}

func TestDialAndSendFile(t *testing.T) {
	want, path := noise(300<<10), filepath.Join(looptest.TempDir(t), "file")
	require.NoError(t, os.WriteFile(path, want, 0o600))
	eachSystem(t, func(t *testing.T, l *loop.Loop) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		c, err := transport.DialWait(looptest.Context(t), l, listener.Addr().String(), echo, transport.DialConfig{})
		require.NoError(t, err)
		file, err := os.Open(path)
		require.NoError(t, err)
		require.NoError(t, errors.Join(c.SendFile(file, 1, int64(len(want)-1)), file.Close(), c.Close()))

		peer, err := listener.Accept()
		require.NoError(t, err)
		defer peer.Close()
		got, err := io.ReadAll(peer)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want[1:], got), "got %d bytes", len(got))
	})
}

// A pipe has no buffer, so whatever the backend has accepted is in its own hands.
func TestAcceptedBytesOutliveTheirSocket(t *testing.T) {
	looptest.CheckLeaks(t)
	b, err := portable.Over(plain{})()
	require.NoError(t, err)
	near, far := net.Pipe()
	stream, err := b.Network().Adopt(near, backend.Options{})
	require.NoError(t, err)

	want := noise(1 << 20)
	accepted, errno := b.Network().SendNow(stream.FD, want[:3], want[3:])
	require.Zero(t, errno)
	assert.Less(t, accepted, 64<<10, "it holds little")
	assert.Equal(t, accepted, b.Network().Unacknowledged(stream.FD))
	_, errno = b.Network().SendNow(stream.FD, nil, want)
	assert.Equal(t, syscall.EAGAIN, errno)

	b.Release(backend.Socket{FD: stream.FD})
	got, err := io.ReadAll(far)
	require.NoError(t, err)
	assert.Equal(t, want[:accepted], got)
	assert.NoError(t, b.Close(nil))
}

func TestWhatASystemLacksIsUnsupported(t *testing.T) {
	l := looptest.Start(t, loop.Config{NewBackend: portable.Over(plain{})})
	server, err := transport.Listen(l, "127.0.0.1:0", echo, transport.Config{})
	require.NoError(t, err)
	_, err = server.Listener()
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	c, err := transport.DialWait(looptest.Context(t), l, server.Addr().String(), echo, transport.DialConfig{})
	require.NoError(t, err)
	looptest.On(t, l, func() { assert.ErrorIs(t, c.Control(func(uintptr) error { return nil }), errors.ErrUnsupported) })

	l = looptest.Start(t, loop.Config{Backend: backend.Portable})
	for _, c := range []struct {
		config    transport.Config
		supported bool
	}{
		{transport.Config{Options: transport.Options{Socket: transport.SocketOptions{UserTimeout: time.Second}}}, runtime.GOOS == "linux"},
		{transport.Config{ReusePort: true}, runtime.GOOS != "windows" && runtime.GOARCH != "wasm"},
	} {
		if _, err = transport.Listen(l, "127.0.0.1:0", echo, c.config); c.supported {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, errors.ErrUnsupported)
		}
	}
}

// endsWrites fails a write with io.EOF, as a channel of an SSH connection does.
type endsWrites struct{ net.Conn }

func (endsWrites) Write([]byte) (int, error) { return 0, io.EOF }

func TestAWriteThatEndsInEOFFails(t *testing.T) {
	b, err := portable.Over(plain{})()
	require.NoError(t, err)
	near, _ := net.Pipe()
	stream, err := b.Network().Adopt(endsWrites{near}, backend.Options{})
	require.NoError(t, err)
	socket := backend.Socket{FD: stream.FD}

	_, errno := b.Network().SendNow(stream.FD, nil, []byte("lost"))
	require.Zero(t, errno)
	b.Start(backend.Writable, socket)
	_, err = b.Wait(backend.Forever)
	require.NoError(t, err)
	b.Process(func(*backend.Event) {})
	_, errno = b.Network().SendNow(stream.FD, nil, []byte("more"))
	assert.Equal(t, syscall.EIO, errno)

	b.Release(socket)
	assert.NoError(t, b.Close(nil))
}

// streamsOnly dials something that cannot move datagrams.
type streamsOnly struct{ plain }

func (streamsOnly) Dial(context.Context, string, string, *net.Resolver, backend.Options) (net.Conn, error) {
	near, _ := net.Pipe()
	return near, nil
}

func TestDialPacketRefusesAStream(t *testing.T) {
	b, err := portable.Over(streamsOnly{})()
	require.NoError(t, err)
	_, err = b.Network().DialPacket(t.Context(), "udp", "127.0.0.1:9", backend.Options{})
	assert.ErrorContains(t, err, "not a net.PacketConn")
	assert.NoError(t, b.Close(nil))
}
