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
	reader      *sys.DatagramReader
	writer      *sys.DatagramWriter
	getsReports bool // an option fills its error queue

	// life keeps fd open for the goroutine-safe methods, which may wait.
	life   sync.RWMutex
	closed bool

	offload offload
}

// ListenPacket implements [backend.PacketNetwork].
func (Network) ListenPacket(network, address string, count int, options backend.Options) (sockets []backend.PacketSocket, err error) {
	for len(sockets) < count {
		s, err := listenPacket(network, address, count > 1, options)
		if err != nil {
			for _, s := range sockets {
				s.Close()
			}
			return nil, err
		}
		sockets, address, options.ReusePort = append(sockets, s), s.local.String(), true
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

// DialPacket implements [backend.PacketNetwork].
func (Network) DialPacket(ctx context.Context, network, address string, options backend.Options) (backend.PacketSocket, error) {
	dialer := net.Dialer{Control: control(options)}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return asInterface(newPacketSocket(conn.(*net.UDPConn), true, backend.Options{}))
}

// ServePacket implements [backend.PacketNetwork].
func (Network) ServePacket(conn *net.UDPConn, options backend.Options) (backend.PacketSocket, error) {
	return asInterface(newPacketSocket(conn, false, options))
}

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
	if err := s.setUp(options); err != nil {
		sys.Close(fd)
		return nil, err
	}
	if private {
		s.offload.start(fd)
	}
	return s, nil
}

func (s *packetSocket) setUp(options backend.Options) error {
	family, err := unix.GetsockoptInt(int(s.fd), unix.SOL_SOCKET, unix.SO_DOMAIN)
	if err != nil {
		return os.NewSyscallError("getsockopt", err)
	}
	if err := configure(s.fd, false, options); err != nil {
		return err
	}
	if !hasOneAddress(s.local.Addr()) {
		if err = unix.SetsockoptInt(int(s.fd), unix.SOL_IP, unix.IP_PKTINFO, 1); err == nil && family == unix.AF_INET6 {
			err = unix.SetsockoptInt(int(s.fd), unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, 1)
		}
		if err != nil {
			return os.NewSyscallError("setsockopt PKTINFO", err)
		}
	}
	s.writer = sys.NewDatagramWriter(s.fd, family == unix.AF_INET6, s.peer.IsValid())
	s.reader, err = sys.NewDatagramReader(s.fd, s.local.Addr())
	return err
}

// hasOneAddress reports whether whatever reaches a socket was sent to it alone, at the
// address that it is bound to. It then need not ask the kernel for each datagram.
func hasOneAddress(bound netip.Addr) bool {
	mayBeBroadcast := bound.Is4() && bound.As4()[3]&3 == 3 // the smallest subnet with one has two host bits
	return !bound.IsUnspecified() && !bound.IsMulticast() && !mayBeBroadcast
}

func (s *packetSocket) FD() int32 { return s.fd }

func (s *packetSocket) Addrs() (local, peer netip.AddrPort) { return s.local, s.peer }

// Receive looks at the error queue after a failure, which is how a wakeup by that queue
// ends, and each time once the queue has been found in use.
func (s *packetSocket) Receive() ([]backend.Datagram, syscall.Errno) {
	received, errno := s.offload.receive(s.fd, s.reader)
	if errno != 0 || s.getsReports {
		s.getsReports = sys.DiscardReports(s.fd) || s.getsReports
	}
	return received, errno
}

func (s *packetSocket) Recycle() { s.reader.Free() }

func (s *packetSocket) Send(datagrams []backend.Datagram) (int, syscall.Errno) {
	n, errno := s.writer.Send(datagrams)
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
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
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
	s.reader.Free()
	_ = unix.Close(int(s.fd)) // Linux frees the descriptor even when this fails
}
