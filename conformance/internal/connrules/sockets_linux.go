package connrules

import (
	"net"
	"net/netip"
	"runtime"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/internal/sys"
	"github.com/fairloop/fairloop/transport"
)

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

func (s *scene) onlyStreams() {
	h, never := s.spy(nil), func(*transport.Conn, error) { s.Error("a refused call completed") }
	pipe, _ := net.Pipe()
	assert.ErrorContains(s, transport.Adopt(s.loop(), pipe, h, transport.DialConfig{}, never), "cannot adopt")
	assert.ErrorContains(s, transport.Adopt(s.loop(), s.udpPeer("127.0.0.1").(net.Conn), h, transport.DialConfig{}, never), "cannot adopt")
	messages, err := net.Listen("unixpacket", s.tempPath())
	require.NoError(s, err)
	_, err = transport.Serve(s.loop(), messages, h, transport.Config{})
	assert.ErrorContains(s, err, "cannot adopt")
}

func (s *scene) socketOptions() {
	type option struct{ level, name int }
	var (
		noDelay, keepAlive = option{unix.IPPROTO_TCP, unix.TCP_NODELAY}, option{unix.SOL_SOCKET, unix.SO_KEEPALIVE}
		idle, userTimeout  = option{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE}, option{unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT}
		receive, send      = option{unix.SOL_SOCKET, unix.SO_RCVBUF}, option{unix.SOL_SOCKET, unix.SO_SNDBUF}
		hops               = option{unix.IPPROTO_IP, unix.IP_TTL}
	)
	setHops := func(fd uintptr) error { return unix.SetsockoptInt(int(fd), hops.level, hops.name, 9) }
	sizes, doubled := transport.SocketOptions{ReceiveBuffer: 20000, SendBuffer: 30000}, map[option]int{receive: 40000, send: 60000}
	for _, c := range []struct {
		network string
		set     transport.SocketOptions
		want    map[option]int
	}{
		{"tcp", transport.SocketOptions{}, map[option]int{noDelay: 1, keepAlive: 1, idle: 15, userTimeout: 0}},
		{"tcp", transport.SocketOptions{Nagle: true, KeepAlive: -1}, map[option]int{noDelay: 0, keepAlive: 0}},
		{"tcp", transport.SocketOptions{KeepAlive: time.Minute, UserTimeout: time.Minute, Control: setHops}, map[option]int{idle: 60, userTimeout: 60000, hops: 9}},
		{"tcp", sizes, doubled},
		{"unix", sizes, doubled},
	} {
		for _, open := range []func(string, spying, transport.Options) (*watched, *farEnd){s.pair, s.dialledPair} {
			w, _ := open(c.network, s.spy(nil), transport.Options{Socket: c.set})
			for o, want := range c.want {
				got, err := unix.GetsockoptInt(s.descriptorOf(w), o.level, o.name)
				require.NoError(s, err)
				assert.Equal(s, want, got, "option %v on %s", o, c.network)
			}
		}
	}
}

func (s *scene) descriptorLimit() {
	s.freeze()
	var limit syscall.Rlimit
	require.NoError(s, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(s, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: limit.Max}))
	s.Cleanup(func() { assert.NoError(s, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) })
	h := s.spy(echoInput)
	server := s.listen("unix", h, transport.Options{})
	existing, existingPeer := s.join(server, h)

	resume := server.PauseAccepting()
	s.connect(server.Addr()) // the accept that may be under way takes this one
	waiting := []*farEnd{s.connect(server.Addr()), s.connect(server.Addr())}
	var fillers []int
	for fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0); err == nil; fd, err = unix.Dup(fd) {
		fillers = append(fillers, fd)
	}
	free := sync.OnceFunc(func() {
		for _, fd := range fillers {
			sys.Close(int32(fd))
		}
	})
	defer free()
	resume()

	for range 2 {
		s.rests()
		existingPeer.ping()
		s.pass(time.Second)
	}
	_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(server.Addr()), h, transport.DialConfig{})
	assert.ErrorIs(s, err, syscall.EMFILE)
	require.LessOrEqual(s, server.Stats().Accepted, uint64(2))
	existing.staysOpen()
	free()
	s.pass(time.Second)
	for _, peer := range waiting {
		peer.ping()
	}
}

// pastBoundaries sends what makes a read stop short although more is waiting.
func (s *scene) pastBoundaries(network string) {
	w, peer := s.pair(network, s.spy(nil), transport.Options{})
	s.settle()
	release := looptest.Block(s, s.loop())
	if network == "unix" {
		rights := unix.UnixRights(int(s.tempFile(nil).Fd()))
		s.control(peer.halfCloser, func(fd int) error { return unix.Sendmsg(fd, []byte("ab"), rights, nil, 0) })
	} else {
		peer.sayUrgently("ab!")
	}
	peer.say("cd")
	release()
	w.awaitInput([]byte("abcd"))
}
