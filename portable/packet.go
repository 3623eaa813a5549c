package portable

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/posix"
	"github.com/fairloop/fairloop/internal/sys"
)

// A batcher is the part of a [backend.PacketSocket] that moves datagrams.
type batcher interface {
	Receive() ([]backend.Datagram, syscall.Errno)
	Send([]backend.Datagram) (int, syscall.Errno)
	// Recycle gives up the memory of the last batch.
	Recycle()
}

type packetSocket struct {
	batcher
	network     *network
	conn        net.PacketConn
	fd          int32
	local, peer netip.AddrPort
}

// ListenPacket opens one socket, since only Linux shares a port's datagrams fairly.
func (n *network) ListenPacket(network, address string, _ int, options backend.Options) ([]backend.PacketSocket, error) {
	conn, err := n.system.ListenPacket(network, address, options)
	if err != nil {
		return nil, err
	}
	s, err := n.openPackets(conn)
	if err != nil {
		return nil, err
	}
	return []backend.PacketSocket{s}, nil
}

func (n *network) DialPacket(ctx context.Context, network, address string, options backend.Options) (backend.PacketSocket, error) {
	conn, err := n.system.Dial(ctx, network, address, nil, options)
	if err != nil {
		return nil, err
	}
	packets, ok := conn.(net.PacketConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("portable: the System dialled a %T, which is not a net.PacketConn", conn), conn.Close())
	}
	return n.openPackets(packets)
}

func (n *network) ServePacket(original *net.UDPConn, options backend.Options) (backend.PacketSocket, error) {
	taken, err := n.system.TakeOver(original)
	if err != nil {
		return nil, err
	}
	conn := taken.(net.PacketConn)
	if err := configure(conn, conn.LocalAddr(), options); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return n.openPackets(conn)
}

// openPackets gives conn a descriptor, or closes it.
func (n *network) openPackets(conn net.PacketConn) (backend.PacketSocket, error) {
	s := &packetSocket{network: n, conn: conn, local: udpAddrPort(conn.LocalAddr())}
	if connected, ok := conn.(net.Conn); ok {
		s.peer = udpAddrPort(connected.RemoteAddr())
	}
	poller, err := s.setUp()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	s.fd = n.add(&socket{pollable: poller, handle: conn})
	return s, nil
}

// setUp picks the best way that the socket offers to wait and to move datagrams.
func (s *packetSocket) setUp() (poller pollable, err error) {
	var reader datagramReader = s.conn
	poller, direct := s.conn.(pollable)
	switch raw, isRaw := rawOf(s.conn); {
	case direct:
	case isRaw:
		if poller, err = newRawPoller(raw, true); err != nil {
			return nil, err
		}
		if s.batcher, err = newNativeBatcher(s); s.batcher != nil || err != nil {
			return poller, err
		}
	default:
		pumped := newPumpedPackets(s.conn)
		poller, reader = pumped, pumped
	}
	s.batcher = &netBatcher{poller: poller, reader: reader, conn: s.conn, local: s.local.Addr(), connected: s.peer.IsValid()}
	return poller, nil
}

func udpAddrPort(addr net.Addr) netip.AddrPort {
	udp, _ := addr.(*net.UDPAddr)
	ip := udp.AddrPort()
	return netip.AddrPortFrom(ip.Addr().Unmap(), ip.Port())
}

func (s *packetSocket) FD() int32 { return s.fd }

func (s *packetSocket) Addrs() (local, peer netip.AddrPort) { return s.local, s.peer }

func (s *packetSocket) SetMembership(group netip.Addr, link *net.Interface, member bool) error {
	raw, ok := rawOf(s.conn)
	if !ok {
		return fmt.Errorf("portable: this network has no multicast: %w", errors.ErrUnsupported)
	}
	return posix.Error(sys.Control(raw, func(fd uintptr) error { return setMembership(fd, group, link, member) }))
}

func (s *packetSocket) Copy() (net.PacketConn, error) { return copySocket(s.conn, net.FilePacketConn) }

func (s *packetSocket) Close() {
	s.network.remove(s.fd)
	s.Recycle()
	_ = s.conn.Close() // the descriptor is freed in any case
}
