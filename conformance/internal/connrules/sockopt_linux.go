package connrules

import (
	"fmt"
	"runtime"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

// No state of a socket, and no option that Control can set, keeps a loop running rounds. The
// options are Linux's.
var socketOptionRules = []rule{
	{"Readiness/HalfClosedPeerThatDoesNotRead", overBoth((*scene).halfClosedAndFull)},
	{"Readiness/StreamOptions", (*scene).streamsRestWithAnyOption},
	{"Readiness/DatagramOptions", (*scene).datagramsRestWithAnyOption},
	{"Connections/Idle/ErrorQueue", (*scene).restsWithErrorQueue},
	{"Connections/Idle/UrgentData", (*scene).restsWithUrgentData},
	{"Connections/Close/LingerOptionHoldsNoLoop", (*scene).lingerHoldsNoLoop},
}

const sendTimestamps = unix.SOF_TIMESTAMPING_TX_SOFTWARE | unix.SOF_TIMESTAMPING_TX_SCHED | unix.SOF_TIMESTAMPING_SOFTWARE

type socketOption struct {
	label              string
	level, name, value int
}

func (o socketOption) options() transport.SocketOptions {
	return transport.SocketOptions{Control: func(fd uintptr) error {
		if err := unix.SetsockoptInt(int(fd), o.level, o.name, o.value); err != nil {
			return fmt.Errorf("%s: %w", o.label, err)
		}
		return nil
	}}
}

var ipOptions = []socketOption{
	{"IP_RECVERR", unix.SOL_IP, unix.IP_RECVERR, 1},
	{"SO_TIMESTAMPING", unix.SOL_SOCKET, unix.SO_TIMESTAMPING, sendTimestamps},
	{"SO_TIMESTAMPNS", unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1},
	{"SO_ZEROCOPY", unix.SOL_SOCKET, unix.SO_ZEROCOPY, 1},
}

func (s *scene) halfClosedAndFull(network string) {
	w, peer := s.pair(network, eofSpy{s.spy(nil)}, transport.Options{})
	peer.finish()
	w.await("eof")
	s.stallsAndRecovers(w, peer)
}

// stallsAndRecovers sends more than the kernel holds to a peer that reads only later.
func (s *scene) stallsAndRecovers(w *watched, peer *farEnd) {
	s.Helper()
	reply := rig.Payload(8 * mib)
	w.send(reply)
	s.rests()
	peer.expect(reply)
	s.rests()
	w.Abort()
}

func (s *scene) streamsRestWithAnyOption() {
	for _, o := range append([]socketOption{
		{"SO_RCVLOWAT", unix.SOL_SOCKET, unix.SO_RCVLOWAT, 4},
		{"SO_OOBINLINE", unix.SOL_SOCKET, unix.SO_OOBINLINE, 1},
		{"TCP_NOTSENT_LOWAT", unix.SOL_TCP, unix.TCP_NOTSENT_LOWAT, 16 * kib},
	}, ipOptions...) {
		s.Log("with", o.label)
		h := s.spy(echoInput)
		w, peer := s.pair("tcp", h, transport.Options{KeepReading: true, Socket: o.options()})
		for range 400 { // unread reports would by now have closed the receive window
			peer.ping()
		}
		peer.echoes(rig.Payload(256 * kib))
		s.rests()

		peer.sayUrgently("!")
		if o.name == unix.SO_OOBINLINE {
			peer.hear("!")
		}
		s.stallsAndRecovers(w, peer)
	}
}

func (s *scene) datagramsRestWithAnyOption() {
	for _, o := range append([]socketOption{{"UDP_GRO", unix.SOL_UDP, unix.UDP_GRO, 1}}, ipOptions...) {
		s.Log("with", o.label)
		c, e := s.listenPacket("udp4://127.0.0.1:0", transport.PacketConfig{Socket: o.options()})
		peer := s.udpPeer("127.0.0.1")
		to := udpAddress(peer.LocalAddr())
		s.on(func() {
			assert.NoError(s, c.WriteTo([]byte("to a closed port"), loopbackHost(2, to.Port())))
			assert.NoError(s, c.WriteTo([]byte("in the same batch"), to))
		})
		s.expectDatagram(peer, []byte("in the same batch"))
		s.rests()
		for range 400 {
			s.sendDatagram(peer, udpAddress(c.Addr()), []byte("ping"))
			s.expectDatagram(peer, []byte("ping"))
		}
		s.rests()
		assert.Empty(s, e.failures)
	}
}

// Each send leaves a timestamp in the socket's error queue, which polls report for good.
func (s *scene) restsWithErrorQueue() {
	stamps := socketOption{"SO_TIMESTAMPING", unix.SOL_SOCKET, unix.SO_TIMESTAMPING,
		unix.SOF_TIMESTAMPING_TX_SCHED | unix.SOF_TIMESTAMPING_SOFTWARE | unix.SOF_TIMESTAMPING_OPT_TSONLY}
	w, peer := s.dialledPair("tcp", s.spy(echoInput), transport.Options{Socket: stamps.options()})
	peer.ping()
	s.rests()
	data := rig.Payload(rig.HugePayload())
	require.NoError(s, w.WriteShared(data))
	s.rests()
	peer.expect(data)
	peer.ping()
}

// A read stops short of an urgent byte, although more input waits behind it.
func (s *scene) restsWithUrgentData() {
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	release := looptest.Block(s, s.loop())
	peer.say("before")
	peer.sayUrgently("!")
	peer.say(" after")
	release()
	w.awaitInput([]byte("before after"))
	s.rests()
}

// With SO_LINGER the kernel's close waits for the peer, even on a non-blocking socket.
func (s *scene) lingerHoldsNoLoop() {
	s.freeze()
	options := transport.Options{CloseTimeout: 10 * time.Second, Socket: roomySender}
	options.Socket.Control = func(fd uintptr) error {
		return unix.SetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1, Linger: int32(2 * looptest.Patience.Seconds())})
	}
	_, bystander := s.pair("tcp", s.spy(echoInput), transport.Options{})
	w, peer := s.pair("tcp", s.spy(nil), options)
	w.closeBehind(rig.Payload(inKernelOnly))
	w.passUntilClosed(time.Minute)
	runtime.GC() // which a raw call that waits would hold up
	bystander.ping()
	peer.expect(rig.Payload(inKernelOnly))
	peer.expectEOF()
}
