package transport_test

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// eachKernelBackend leaves out the backend on package net, which keeps a buffer for each
// socket, and one table of zones for all network namespaces.
func eachKernelBackend(t *testing.T, body func(t *testing.T, l *loop.Loop)) {
	for _, kind := range []backend.Kind{backend.Uring, backend.Epoll} {
		t.Run(kind.String(), func(t *testing.T) {
			looptest.Require(t, kind)
			body(t, looptest.Start(t, loop.Config{Backend: kind}))
		})
	}
}

type datagram struct {
	text     string
	from, to netip.AddrPort
	sender   transport.Sender
}

type datagramLog chan datagram

func (log datagramLog) OnPacket(c *transport.PacketConn, data []byte, from netip.AddrPort) {
	log <- datagram{string(data), from, c.Destination(), c.Sender()}
}

func listenLogged(t *testing.T, l *loop.Loop, address string) (*transport.PacketConn, datagramLog) {
	log := make(datagramLog, 64)
	c, err := transport.ListenPacket(l, address, log, transport.PacketConfig{})
	require.NoError(t, err)
	return c, log
}

func TestIdleUDPSocketsHoldNoBuffers(t *testing.T) {
	eachKernelBackend(t, func(t *testing.T, l *loop.Loop) {
		const sockets = 100
		server, log := listenLogged(t, l, "127.0.0.1:0")
		before := looptest.LiveHeap()
		for range sockets {
			c, err := transport.DialUDP(looptest.Context(t), l, server.Addr().String(), log, transport.PacketConfig{})
			require.NoError(t, err)
			require.NoError(t, c.Write(make([]byte, 60000)))
			require.NoError(t, looptest.Await(t, log).sender.Reply(make([]byte, 60000)))
			looptest.Await(t, log)
		}
		looptest.On(t, l, func() {})
		assert.Less(t, (looptest.LiveHeap()-before)/sockets, int64(4<<10))
	})
}

// A tunnel is a TUN device with the addresses 10.0.0.1/8 and fe80::1, and an MTU of 1,500.
type tunnel struct {
	*os.File
	link *net.Interface
}

// openTunnel moves the test's goroutine to a new network namespace, which ends with it.
func openTunnel(t *testing.T) tunnel {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip("it needs a network namespace:", err)
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skip("it needs /dev/net/tun:", err)
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	ask := func(fd int, name string, request uint, flags uint16, ip ...byte) uint32 {
		argument, err := unix.NewIfreq(name)
		require.NoError(t, err)
		if argument.SetUint16(flags); ip != nil {
			require.NoError(t, argument.SetInet4Addr(ip))
		}
		require.NoError(t, unix.IoctlIfreq(fd, request, argument))
		return argument.Uint32()
	}
	ask(fd, "tun0", unix.TUNSETIFF, unix.IFF_TUN|unix.IFF_NO_PI)
	ask(socket, "tun0", unix.SIOCSIFADDR, 0, 10, 0, 0, 1)
	ask(socket, "tun0", unix.SIOCSIFNETMASK, 0, 255, 0, 0, 0)
	ask(socket, "tun0", unix.SIOCSIFFLAGS, unix.IFF_UP|unix.IFF_NOARP|unix.IFF_MULTICAST)
	ask(socket, "lo", unix.SIOCSIFFLAGS, unix.IFF_UP)
	device := tunnel{os.NewFile(uintptr(fd), "tun0"), &net.Interface{Index: int(ask(socket, "tun0", unix.SIOCGIFINDEX, 0))}}
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	return device
}

func (d tunnel) addLinkLocal(t *testing.T) {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Skip("it needs IPv6:", err)
	}
	defer unix.Close(socket)
	request := struct { // in6_ifreq
		address       [16]byte
		prefix, index uint32
	}{netip.MustParseAddr("fe80::1").As16(), 64, uint32(d.link.Index)}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
	require.Zero(t, errno)
	looptest.Until(t, "the address can be used", func() bool {
		return unix.Bind(socket, &unix.SockaddrInet6{Addr: request.address, ZoneId: request.index}) == nil
	})
}

// The watcher reflects each packet. Swapping its addresses leaves its checksums right.
func TestBurstsThroughAWatchedTunnel(t *testing.T) {
	eachKernelBackend(t, func(t *testing.T, l *loop.Loop) {
		buffer := make([]byte, 1<<16)
		w, err := transport.Watch(l, openTunnel(t), transport.WatchConfig{OnReadable: func(w *transport.Watcher) {
			n, err := w.Read(buffer)
			if errors.Is(err, transport.ErrNotReady) || !assert.NoError(t, err) || buffer[0]>>4 != 4 {
				return
			}
			copy(buffer[12:], slices.Concat(buffer[16:20], buffer[12:16]))
			_, err = w.Write(buffer[:n])
			assert.NoError(t, err)
		}})
		require.NoError(t, err)
		defer w.Close()
		c, log := listenLogged(t, l, "udp4://0.0.0.0:5000")
		far := netip.MustParseAddrPort("10.0.0.2:5000")
		for _, size := range []int{1200, 3000, 1200} { // the route refuses to segment the second
			burst := make([]string, 10)
			looptest.On(t, l, func() {
				for i := range burst {
					burst[i] = string(slices.Repeat([]byte{byte(i)}, size))
					assert.NoError(t, c.WriteTo([]byte(burst[i]), far))
				}
			})
			for _, want := range burst {
				got := looptest.Await(t, log)
				require.True(t, want == got.text, "got %d bytes for %d, or others", len(got.text), size)
				assert.Equal(t, far, got.from)
			}
		}
	})
}

func TestLinkLocalAddressesAndGroups(t *testing.T) {
	eachKernelBackend(t, func(t *testing.T, l *loop.Loop) {
		device := openTunnel(t)
		device.addLinkLocal(t)
		server, requests := listenLogged(t, l, "udp://:5000")
		client, replies := listenLogged(t, l, "udp://:5001")
		require.NoError(t, server.JoinGroup(netip.MustParseAddr("ff02::70"), device.link))
		for _, text := range []string{"[fe80::1%tun0]:5000", "[ff02::70%tun0]:5000"} {
			to := netip.MustParseAddrPort(text)
			require.NoError(t, client.WriteTo([]byte("ask"), to))
			request := looptest.Await(t, requests)
			assert.Equal(t, to, request.to)
			assert.Equal(t, "tun0", request.from.Addr().Zone())
			require.NoError(t, request.sender.Reply([]byte("answer")))
			reply := looptest.Await(t, replies)
			assert.Equal(t, "answer", reply.text)
			assert.True(t, to.Addr().IsMulticast() || reply.from == to, "it came from %s", reply.from)
		}
	})
}
