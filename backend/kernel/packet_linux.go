package kernel

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/sys"
)

type packetSocket struct {
	fd          int32
	local, peer netip.AddrPort
	datagrams   *sys.Datagrams
	getsReports bool // its error queue has been found in use

	// life keeps fd open for the goroutine-safe methods, which may wait.
	life   sync.RWMutex
	closed bool

	offload offload
}

// ListenPacket implements [backend.PacketNetwork]. It is goroutine-safe.
func (Network) ListenPacket(network, address string, count int, options backend.Options) (sockets []backend.PacketSocket, err error) {
	for len(sockets) < count {
		s, err := listenPacket(network, address, count > 1, options)
		if err != nil {
			for _, s := range sockets {
				s.Close()
			}
			return nil, err
		}
		sockets = append(sockets, s)
		address, options.ReusePort = s.local.String(), true // the others join the first
	}
	return sockets, nil
}

// listenPacket shares the port only once it is bound, so that a first socket cannot join
// another program's and take some of its peers.
func listenPacket(network, address string, share bool, options backend.Options) (*packetSocket, error) {
	config := net.ListenConfig{Control: control(options)}
	conn, err := config.ListenPacket(context.Background(), network, address)
	if err != nil {
		return nil, err
	}
	return newPacketSocket(conn.(*net.UDPConn), true, backend.Options{ReusePort: share})
}

// DialPacket implements [backend.PacketNetwork]. It is goroutine-safe.
func (Network) DialPacket(ctx context.Context, network, address string, options backend.Options) (backend.PacketSocket, error) {
	dialer := net.Dialer{Control: control(options)}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return asInterface(newPacketSocket(conn.(*net.UDPConn), true, backend.Options{}))
}

// ServePacket implements [backend.PacketNetwork]. It is goroutine-safe.
func (Network) ServePacket(conn *net.UDPConn, options backend.Options) (backend.PacketSocket, error) {
	return asInterface(newPacketSocket(conn, false, options))
}

// asInterface keeps a nil pointer from becoming an interface that is not nil.
func asInterface(s *packetSocket, err error) (backend.PacketSocket, error) {
	if err != nil {
		return nil, err
	}
	return s, nil
}

// newPacketSocket takes over conn. It is private if no other process can have a copy.
func newPacketSocket(conn *net.UDPConn, private bool, options backend.Options) (*packetSocket, error) {
	fd, err := takeOver(conn)
	if err != nil {
		return nil, err
	}
	s := &packetSocket{fd: fd, local: sys.LocalAddress(fd), peer: sys.PeerAddress(fd)}
	if err = configure(fd, false, options); err == nil {
		s.datagrams, err = sys.NewDatagrams(fd, s.local.Addr(), s.peer.IsValid())
	}
	if err != nil {
		sys.Close(fd)
		return nil, err
	}
	if private {
		s.offload.start(fd)
	}
	return s, nil
}

func (s *packetSocket) FD() int32 { return s.fd }

func (s *packetSocket) Addrs() (local, peer netip.AddrPort) { return s.local, s.peer }

// Receive empties the error queue after a failure, since a wakeup that this queue caused
// ends in EAGAIN. Once the queue has been found in use, it does so at every call.
func (s *packetSocket) Receive() ([]backend.Datagram, syscall.Errno) {
	received, errno := s.offload.receive(s.fd, s.datagrams)
	if errno != 0 || s.getsReports {
		s.getsReports = sys.DiscardReports(s.fd) || s.getsReports
	}
	return received, errno
}

func (s *packetSocket) Recycle() { s.datagrams.Recycle() }

func (s *packetSocket) Send(datagrams []backend.Datagram) (int, syscall.Errno) {
	n, errno := s.datagrams.Send(datagrams)
	if errno == unix.EAGAIN {
		sys.DiscardReports(s.fd) // or the wait for room would end at once
	}
	return n, errno
}

func (s *packetSocket) SetMembership(group netip.Addr, link *net.Interface, member bool) error {
	s.life.RLock()
	defer s.life.RUnlock()
	if s.closed {
		return net.ErrClosed
	}
	index, option4, option6 := 0, unix.IP_DROP_MEMBERSHIP, unix.IPV6_LEAVE_GROUP
	if link != nil {
		index = link.Index
	}
	if member {
		option4, option6 = unix.IP_ADD_MEMBERSHIP, unix.IPV6_JOIN_GROUP
	}
	if group.Is4() {
		request := unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(index)}
		return os.NewSyscallError("setsockopt", unix.SetsockoptIPMreqn(int(s.fd), unix.SOL_IP, option4, &request))
	}
	request := unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(index)}
	return os.NewSyscallError("setsockopt", unix.SetsockoptIPv6Mreq(int(s.fd), unix.SOL_IPV6, option6, &request))
}

func (s *packetSocket) Copy() (net.PacketConn, error) {
	s.life.RLock()
	defer s.life.RUnlock()
	if s.closed {
		return nil, net.ErrClosed
	}
	s.offload.stop(s.fd)
	fd, err := sys.Duplicate(uintptr(s.fd))
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "udp")
	defer file.Close() // the result has a descriptor of its own
	return net.FilePacketConn(file)
}

// Close goes through the scheduler, since leaving a multicast group takes a lock of the
// whole network stack.
func (s *packetSocket) Close() {
	s.life.Lock()
	defer s.life.Unlock()
	s.closed = true
	s.datagrams.Recycle()
	_ = unix.Close(int(s.fd)) // Linux frees the descriptor even when this fails
}
