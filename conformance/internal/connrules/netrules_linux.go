package connrules

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

// These need abstract Unix names, a backlog that ignores clients, Multipath TCP, and a flag
// that copies of a descriptor share.
var linuxAsNetRules = []rule{
	{"Connections/AsPackageNet/UnixNames", (*scene).unixNamesAsNet},
	{"Connections/AsPackageNet/FallbackBetweenFamilies", (*scene).fallsBackAsNet},
	{"Connections/AsPackageNet/QueuedClientsAreConfigured", (*scene).queuedClientsConfigured},
	{"Connections/Close/PeerHasVanished", (*scene).peerHasVanished},
	{"Connections/AsPackageNet/SharedListenerTurnsBlocking", (*scene).listenerTurnsBlocking},
	{"Connections/AsPackageNet/SharedConnectionTurnsBlocking", (*scene).connectionTurnsBlocking},
}

type addressed interface {
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
}

func bothAddresses(c addressed) string {
	return schemeAddress(c.LocalAddr()) + " with " + schemeAddress(c.RemoteAddr())
}

func (s *scene) unixNamesAsNet() {
	for _, server := range []string{s.tempPath(), "@" + s.tempPath()} {
		for _, client := range []string{"", s.tempPath(), "@" + s.tempPath()} {
			connect := func() *farEnd {
				var dialer net.Dialer
				if client != "" {
					dialer.LocalAddr = &net.UnixAddr{Net: "unix", Name: client}
				}
				peer := s.farEnd(dialer.Dial("unix", server))
				if filepath.IsAbs(client) {
					require.NoError(s, os.Remove(client))
				}
				return peer
			}
			listener, err := net.Listen("unix", server)
			require.NoError(s, err)
			peer := connect()
			want := bothAddresses(s.accept(listener))
			peer.hangUp()
			dialled, err := transport.DialWait(looptest.Context(s), s.loop(), "unix://"+server, s.spy(nil), transport.DialConfig{})
			require.NoError(s, err)
			assert.Equal(s, bothAddresses(s.farEnd(net.Dial("unix", server))), bothAddresses(dialled))
			require.NoError(s, listener.Close())

			h := s.spy(nil)
			ours := s.listenOn(s.loop(), "unix://"+server, h, transport.Config{})
			peer = connect()
			assert.Equal(s, want, bothAddresses(h.next()))
			peer.hangUp()
			looptest.Await(s, ours.StopAccepting())
		}
	}
}

func (s *scene) fallsBackAsNet() {
	s.needIPv6()
	s.freeze()
	listener, err := net.Listen("tcp6", "[::1]:0")
	require.NoError(s, err)
	defer listener.Close()
	silent := listener.Addr().(*net.TCPAddr).AddrPort()
	s.control(listener, func(fd int) error { return unix.Listen(fd, 0) })
	s.connect(listener.Addr()) // which fills the backlog
	open, err := net.Listen("tcp4", loopbackHost(77, silent.Port()).String())
	require.NoError(s, err)
	defer open.Close()

	config := transport.DialConfig{Timeout: time.Hour, Resolver: mockResolver(silent, loopbackHost(77, 0))}
	d := s.startDial(context.Background(), fmt.Sprintf("upstream.test.:%d", silent.Port()), config)
	require.NoError(s, d.result())
	assert.Equal(s, open.Addr().String(), d.next().RemoteAddr().String())
}

// control calls fn with the descriptor of a socket of package net.
func (s *scene) control(socket any, fn func(fd int) error) {
	s.Helper()
	raw, err := socket.(syscall.Conn).SyscallConn()
	require.NoError(s, err)
	require.NoError(s, raw.Control(func(fd uintptr) { err = fn(int(fd)) }))
	require.NoError(s, err)
}

// A listener from net.Listen is one of Multipath TCP, where the kernel has that.
func (s *scene) queuedClientsConfigured() {
	listener, h := s.netListen("tcp"), s.spy(nil)
	s.connect(listener.Addr())
	server := s.serveOn(listener, h, transport.Options{Socket: transport.SocketOptions{UserTimeout: time.Minute, KeepAlive: time.Minute}})
	queued := h.next()
	later, _ := s.join(server, h)
	for _, w := range []*watched{queued, later} {
		for option, want := range map[int]int{unix.TCP_NODELAY: 1, unix.TCP_USER_TIMEOUT: 60000, unix.TCP_KEEPIDLE: 60} {
			got, err := unix.GetsockoptInt(s.descriptorOf(w), unix.IPPROTO_TCP, option)
			require.NoError(s, err)
			assert.Equal(s, want, got, "option %d", option)
		}
	}
}

// share returns a function that makes the socket blocking through a copy of its
// descriptor, as starting a child process with that copy does.
func (s *scene) share(socket any) (makeBlocking func()) {
	var copied int
	s.control(socket, func(fd int) (err error) {
		copied, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		return err
	})
	s.Cleanup(func() { assert.NoError(s, unix.Close(copied)) })
	return func() { require.NoError(s, unix.SetNonblock(copied, false)) }
}

func (s *scene) listenerTurnsBlocking() {
	listener, h := s.netListen("tcp"), s.spy(echoInput)
	makeBlocking := s.share(listener)
	server := s.serveOn(listener, h, transport.Options{})
	makeBlocking()
	for range 3 {
		peer := s.connect(server.Addr())
		peer.ping()
		runtime.GC() // which a raw call that waits would hold up
		peer.hangUp()
	}
	require.NoError(s, s.shutDown(server)())
}

func (s *scene) connectionTurnsBlocking() {
	listener, h := s.netListen("unix"), s.spy(echoInput)
	peer, adopted := s.connect(listener.Addr()), s.accept(listener)
	makeBlocking := s.share(adopted.halfCloser)
	require.NoError(s, transport.Adopt(s.loop(), adopted.halfCloser, h, transport.DialConfig{}, func(*transport.Conn, error) {}))
	w := h.next()
	makeBlocking()
	peer.ping()
	data := rig.Payload(overfull)
	for _, write := range []func() error{
		func() error { return writeError(w.Conn, data) },
		func() error { return w.SendFile(s.tempFile(data), 0, overfull) },
	} {
		require.NoError(s, write())
		s.settle()
		peer.expect(data)
	}
}

// A peer that has all the data and then loses its network never acknowledges the end.
func (s *scene) peerHasVanished() {
	s.freeze()
	for _, m := range []medium{plainTCP, secureTCP} {
		w, peer := s.pairOver(m, s.spy(echoInput), transport.Options{})
		peer.ping()
		w.awaitAcknowledgement()
		dropAll := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}
		s.control(peer.socket().halfCloser, func(fd int) error {
			return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: 1, Filter: &dropAll})
		})
		w.closeBehind(nil)
		require.NotZero(s, w.inKernel())
		w.passUntilClosed(2 * time.Second)
		w.closesWith(net.ErrClosed)
	}
}
