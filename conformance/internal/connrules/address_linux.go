package connrules

import (
	"net"
	"net/netip"
	"runtime"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/transport"
)

var addressRules = []rule{
	{"Server/Addresses/ReadAsInPackageNet", (*scene).addressesAsInNet},
	{"Server/Addresses/IPv6AndDualStack", (*scene).addressesOverIPv6},
	{"Server/Addresses/Zoned", (*scene).zonedAddresses},
}

func (s *scene) sameAddresses(w *watched, peer net.Conn) {
	s.Helper()
	assert.Equal(s, schemeAddress(peer.LocalAddr()), schemeAddress(w.RemoteAddr()))
	assert.Equal(s, schemeAddress(peer.RemoteAddr()), schemeAddress(w.LocalAddr()))
}

func (s *scene) needIPv6() {
	listener, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		s.Skip("no IPv6 on loopback: ", err)
	}
	require.NoError(s, listener.Close())
}

func (s *scene) addressesAsInNet() {
	s.addressesAgree("127.0.0.1:0", "127.0.0.1")
	s.addressesAgree(s.address("unix"), "")
}

func (s *scene) addressesOverIPv6() {
	s.needIPv6()
	s.addressesAgree("tcp6://[::1]:0", "::1")
	s.addressesAgree("tcp://[::]:0", "::1", "127.0.0.1", "127.0.0.2")
}

// addressesAgree listens on address, and connects to it by way of each host.
func (s *scene) addressesAgree(address string, hosts ...string) {
	h := s.spy(echoInput)
	server := s.listenOn(s.loop(), address, h, transport.Config{})
	for _, host := range hosts {
		target := server.Addr()
		if tcp, ok := target.(*net.TCPAddr); ok {
			target = &net.TCPAddr{IP: net.ParseIP(host), Port: tcp.Port}
		}
		peer := s.connect(target)
		s.sameAddresses(h.next(), peer)
		peer.ping()
		dialled, accepted := s.dial(target, s.spy(nil), transport.Options{}), h.next()
		assert.Equal(s, target.String(), dialled.RemoteAddr().String())
		assert.Equal(s, accepted.RemoteAddr().String(), dialled.LocalAddr().String())
	}
}

// enterLinkLocalNetwork moves the calling thread to a network namespace of its own,
// whose loopback has the address fe80::1.
func enterLinkLocalNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer sys.Close(int32(fd))
	up, _ := unix.NewIfreq("lo") // the name is short enough
	up.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, up); err != nil {
		return err
	}
	request := struct {
		ip            [16]byte
		prefix, index uint32
	}{netip.MustParseAddr("fe80::1").As16(), 64, 1}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}

func (s *scene) zonedAddresses() {
	l, h := s.loop(), s.spy(echoInput)
	runtime.LockOSThread() // for good, so that the thread and its namespace end with the test
	if err := enterLinkLocalNetwork(); err != nil {
		s.Skip("cannot make a network namespace with IPv6: ", err)
	}
	var server *transport.Server
	s.until("the address is usable", func() bool {
		server, _ = transport.Listen(l, "[fe80::1%lo]:0", h, transport.Config{}) // it is tentative for a moment
		return server != nil
	})
	peer := s.connect(&net.TCPAddr{IP: net.ParseIP("fe80::1"), Zone: "lo", Port: server.Addr().(*net.TCPAddr).Port})
	w := h.next()
	s.sameAddresses(w, peer)
	assert.Equal(s, "lo", w.RemoteAddr().(*net.TCPAddr).Zone)
	s.datagramsReturn("[fe80::1%lo]:0", "fe80::1%lo", 1)
}
