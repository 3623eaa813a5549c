package connrules

import (
	"bytes"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var packetRules = []rule{
	{"UDP/EmptyAndLargestDatagrams", func(s *scene) { s.datagramsReturn("127.0.0.1:0", "127.0.0.1", 0, 65507, 1) }},
	{"UDP/IPv6AndDualStack", (*scene).datagramsOverIPv6},
	{"UDP/SendErrorLeavesItOpen", (*scene).datagramErrors},
	{"UDP/BatchesKeepTheirOrder", (*scene).datagramBatches},
	{"UDP/BoundAndClose", (*scene).datagramBound},
	{"UDP/ReusePort", (*scene).datagramReusePort},
}

// A packetEcho returns each datagram, and keeps its senders and the send errors.
type packetEcho struct {
	senders  chan netip.AddrPort
	failures chan error
}

func (e packetEcho) OnPacket(c *transport.PacketConn, data []byte, from netip.AddrPort) {
	if string(data) == "panic" {
		panic("in OnPacket")
	}
	e.senders <- from
	if err := c.WriteTo(data, from); err != nil {
		e.failures <- err
	}
}

func (e packetEcho) OnSendError(_ *transport.PacketConn, _ netip.AddrPort, err error) {
	e.failures <- err
}

func (s *scene) listenPacket(address string, config transport.PacketConfig) (*transport.PacketConn, packetEcho) {
	s.Helper()
	e := packetEcho{make(chan netip.AddrPort, kib), make(chan error, kib)}
	c, err := transport.ListenPacket(s.loop(), address, e, config)
	require.NoError(s, err)
	return c, e
}

func (s *scene) udpPeer(host string) net.PacketConn {
	peer, err := rig.ListenPacket("udp", net.JoinHostPort(host, "0"))
	require.NoError(s, err)
	s.Cleanup(func() { _ = peer.Close() }) // the test may have closed it
	require.NoError(s, peer.SetDeadline(time.Now().Add(looptest.Patience)))
	return peer
}

func udpAddress(addr net.Addr) netip.AddrPort { return addr.(*net.UDPAddr).AddrPort() }

func (s *scene) sendDatagram(peer net.PacketConn, to netip.AddrPort, data []byte) {
	s.Helper()
	_, err := peer.WriteTo(data, net.UDPAddrFromAddrPort(to))
	require.NoError(s, err)
}

func (s *scene) expectDatagram(peer net.PacketConn, want []byte) {
	s.Helper()
	got := make([]byte, len(want)+1)
	n, _, err := peer.ReadFrom(got)
	require.NoError(s, err)
	require.True(s, bytes.Equal(want, got[:n]), "got %d bytes for %d, or others", n, len(want))
}

// datagramsReturn has a peer on host send datagrams to an echo on address.
func (s *scene) datagramsReturn(address, host string, sizes ...int) {
	c, e := s.listenPacket(address, transport.PacketConfig{})
	peer, ip := s.udpPeer(host), netip.MustParseAddr(host)
	for _, size := range sizes {
		s.sendDatagram(peer, netip.AddrPortFrom(ip, udpAddress(c.Addr()).Port()), rig.Payload(size))
		s.expectDatagram(peer, rig.Payload(size))
		assert.Equal(s, netip.AddrPortFrom(ip, udpAddress(peer.LocalAddr()).Port()), <-e.senders)
	}
}

func (s *scene) datagramsOverIPv6() {
	s.needIPv6()
	s.datagramsReturn("udp6://[::1]:0", "::1", 0, 65527)
	s.datagramsReturn("udp://[::]:0", "127.0.0.1", 1, 65507)
}

func (s *scene) datagramErrors() {
	rig.LoopbackRange.Need(s)
	s.config.OnPanic = func(*loop.PanicError) {}
	c, e := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	peer := s.udpPeer("127.0.0.1")
	to := udpAddress(peer.LocalAddr())
	assert.Error(s, c.WriteTo(rig.Payload(65508), to))
	assert.Error(s, c.WriteTo(nil, netip.AddrPort{}))
	s.on(func() {
		assert.NoError(s, c.WriteTo([]byte("to a closed port"), loopbackHost(2, to.Port())))
		assert.NoError(s, c.WriteTo([]byte("to port zero"), loopbackHost(1, 0)))
		assert.NoError(s, c.WriteTo([]byte("in the same batch"), to))
	})
	assert.ErrorIs(s, looptest.Await(s, e.failures), syscall.EINVAL)
	s.expectDatagram(peer, []byte("in the same batch"))
	s.sendDatagram(peer, udpAddress(c.Addr()), []byte("panic"))
	s.sendDatagram(peer, udpAddress(c.Addr()), []byte("still open"))
	s.expectDatagram(peer, []byte("still open"))
}

func (s *scene) datagramBatches() {
	const count = 100 // several batches, and yet within a socket's buffer
	c, _ := s.listenPacket("127.0.0.1:0", transport.PacketConfig{})
	peer := s.udpPeer("127.0.0.1")
	release := looptest.Block(s, s.loop())
	for size := range count {
		s.sendDatagram(peer, udpAddress(c.Addr()), rig.Payload(size))
	}
	release()
	for size := range count {
		s.expectDatagram(peer, rig.Payload(size))
	}
	s.rests()
}

func (s *scene) datagramBound() {
	c, _ := s.listenPacket("127.0.0.1:0", transport.PacketConfig{MaxOutput: 2500})
	peer := s.udpPeer("127.0.0.1")
	to := udpAddress(peer.LocalAddr())
	release := looptest.Block(s, s.loop())
	require.NoError(s, c.WriteTo(rig.Payload(1000), to))
	require.NoError(s, c.WriteTo(rig.Payload(1001), to))
	assert.ErrorIs(s, c.WriteTo(rig.Payload(1002), to), transport.ErrBackpressure)
	require.NoError(s, c.Close())
	assert.ErrorIs(s, c.WriteTo(nil, to), net.ErrClosed)
	assert.ErrorIs(s, c.Close(), net.ErrClosed)
	release()
	s.expectDatagram(peer, rig.Payload(1000))
	s.expectDatagram(peer, rig.Payload(1001))
	looptest.Await(s, c.Done())
}

func (s *scene) datagramReusePort() {
	rig.ReusePort.Need(s)
	first, e := s.listenPacket("127.0.0.1:0", transport.PacketConfig{ReusePort: true})
	second, _ := s.listenPacket(first.Addr().String(), transport.PacketConfig{ReusePort: true})
	_, err := transport.ListenPacket(s.loop(), first.Addr().String(), e, transport.PacketConfig{})
	assert.ErrorIs(s, err, syscall.EADDRINUSE)
	require.NoError(s, s.loop().Shutdown(looptest.Context(s)))
	looptest.Await(s, first.Done())
	looptest.Await(s, second.Done())
}
