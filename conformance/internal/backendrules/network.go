package backendrules

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/posix"
)

// networkRules are the contract of [backend.Network].
var networkRules = []rule{
	{"Backend/Network/ListenAndDrain", bareOnStreams(checkListenAndDrain)},
	{"Backend/Network/DialAndOptions", bare(checkDialAndOptions)},
	{"Backend/Network/SendNowAndSendFile", bareOnStreams(checkSendNowAndSendFile)},
	{"Backend/Network/ResetOnClose", bare(checkResetOnClose)},
	{"Backend/Network/Datagrams", bare(checkDatagrams)},
}

func checkListenAndDrain(t *testing.T, b *bareBackend, network string) {
	opened := rig.RawListener(t, network)
	rig.PeerWrites(t, rig.RawDial(t, opened.Addr()), "early")
	listener, err := b.Network().Serve(opened, backend.Options{})
	require.NoError(t, err)
	defer func() { assert.NoError(t, listener.Close()) }()
	accept := func(want string) backend.Stream {
		stream, err := listener.Accept()
		require.NoError(t, err)
		b.Start(backend.Receive, b.adopt(stream))
		assert.Equal(t, want, string(b.next().Data))
		assert.Equal(t, listener.Addr().String(), stream.Local.Addr().String())
		return stream
	}
	accept("early")

	queued := rig.RawDial(t, listener.Addr())
	rig.PeerWrites(t, queued, "queued")
	listener.Drain()
	if stream := accept("queued"); network == "tcp" {
		assert.Equal(t, queued.LocalAddr().String(), stream.Peer.Addr().String())
	}
	_, err = listener.Accept()
	assert.ErrorIs(t, err, net.ErrClosed)

	copied, err := listener.Copy()
	if !rig.SocketCopies.Present() {
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		return
	}
	require.NoError(t, err)
	assert.Equal(t, listener.Addr().String(), copied.Addr().String())
	assert.NoError(t, copied.Close())
}

func checkDialAndOptions(t *testing.T, b *bareBackend) {
	rig.Descriptors.Need(t)
	network, controls := b.Network(), 0
	listener, err := network.Listen("tcp", "127.0.0.1:0", backend.Options{NoDelay: true})
	require.NoError(t, err)
	address := listener.Addr().String()
	dialled, err := network.Dial(looptest.Context(t), "tcp", address, nil, backend.Options{Control: func(uintptr) error {
		controls++
		return nil
	}})
	require.NoError(t, err)
	accepted, err := listener.Accept()
	require.NoError(t, err)
	assert.Equal(t, 1, controls)
	assert.Equal(t, [2]backend.Address{dialled.Local, dialled.Peer}, [2]backend.Address{accepted.Peer, accepted.Local})
	for noDelay, stream := range []backend.Stream{dialled, accepted} {
		assert.NoError(t, network.Control(b.adopt(stream).FD, func(fd uintptr) error {
			value, err := rig.SocketOption(fd, syscall.IPPROTO_TCP, syscall.TCP_NODELAY)
			assert.Equal(t, noDelay, min(value, 1))
			return err
		}))
	}

	_, err = network.Dial(looptest.Context(t), "tcp", address, nil, backend.Options{Control: func(uintptr) error { return io.ErrNoProgress }})
	assert.ErrorIs(t, err, io.ErrNoProgress)
	_, err = network.Dial(rig.EndedContext(), "tcp", address, nil, backend.Options{})
	assert.ErrorIs(t, err, rig.EndedContext().Err())
	assert.NoError(t, listener.Close())
}

func checkSendNowAndSendFile(t *testing.T, b *bareBackend, kind string) {
	network, path := b.Network(), rig.TempPath(t)
	require.NoError(t, os.WriteFile(path, []byte("0123456789"), 0o600))
	original, err := os.Open(path)
	require.NoError(t, err)
	file, err := network.KeepFile(original)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	require.NoError(t, original.Close())

	s, peer := b.pair(kind)
	sends := func(want int) func(int, syscall.Errno) {
		return func(n int, errno syscall.Errno) {
			require.Zero(t, errno)
			require.Equal(t, want, n)
		}
	}
	sends(3)(network.SendNow(s.FD, []byte("a"), []byte("bc")))
	sends(4)(network.SendFile(s.FD, file, 2, 4))
	sends(0)(network.SendFile(s.FD, file, 10, 4))
	require.Zero(t, network.CloseWrite(s.FD))
	got, err := io.ReadAll(peer)
	require.NoError(t, err)
	assert.Equal(t, "abc2345", string(got))
	looptest.Until(t, "the peer has taken all", func() bool { return network.Unacknowledged(s.FD) == 0 })
}

func checkResetOnClose(t *testing.T, b *bareBackend) {
	rig.Resets.Need(t)
	stream, peer := rig.RawPair(t, b.Network(), "tcp")
	b.Network().ResetOnClose(stream.FD)
	b.Release(backend.Socket{FD: stream.FD})
	_, err := peer.Read(make([]byte, 1))
	assert.ErrorIs(t, posix.Error(err), syscall.ECONNRESET)
}

func checkDatagrams(t *testing.T, b *bareBackend) {
	rig.UDP.Need(t)
	sockets, err := b.Network().ListenPacket("udp", "127.0.0.1:0", 1, backend.Options{})
	require.NoError(t, err)
	socket := sockets[0]
	defer socket.Close()
	self, peer := socket.Addrs()
	assert.Equal(t, netip.AddrPort{}, peer)
	s := backend.Socket{FD: socket.FD(), Slot: b.nextSlot(), Lent: true}
	readable := backend.Event{Slot: s.Slot, Op: backend.Readable}

	b.Start(backend.Writable, s)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Writable}, b.next())
	for range 2 {
		b.Start(backend.Readable, s)
		b.requireSilence()
		n, errno := socket.Send([]backend.Datagram{{Data: []byte("x"), Peer: self}})
		require.Zero(t, errno)
		require.Equal(t, 1, n)
		assert.Equal(t, readable, b.next())
		b.requireSilence()
		b.Start(backend.Readable, s)
		assert.Equal(t, readable, b.next(), "the datagram is still unread")

		received, errno := socket.Receive()
		require.Zero(t, errno)
		require.Len(t, received, 1)
		assert.Equal(t, "x", string(received[0].Data))
		assert.Equal(t, self, received[0].Peer)
		assert.Equal(t, self.Addr(), received[0].Destination)
		_, errno = socket.Receive()
		assert.Equal(t, syscall.EAGAIN, errno)
	}

	b.Start(backend.Readable, s)
	b.Cancel(backend.Readable, s)
	assert.Equal(t, backend.Event{Slot: s.Slot, Op: backend.Readable, Err: syscall.ECANCELED}, b.next())
	b.Release(s)
	_, errno := socket.Receive()
	assert.Equal(t, syscall.EAGAIN, errno, "Release leaves a lent socket open")
}
