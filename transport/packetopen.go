package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// A packetRole says which datagrams a socket takes.
type packetRole uint8

const (
	// A standalone socket reads until it closes, since work that drains may await a reply.
	standalone packetRole = iota
	// A server's socket stops reading when a shutdown begins.
	serving
	// So do its further sockets on that address, which also leave broadcasts and
	// multicasts to the first.
	servingUnicast
)

// ListenPacket opens one UDP socket, on the next loop of loops. A client listens on port 0.
// It is goroutine-safe, and waits only to resolve a name, which it refuses to do on a loop.
func ListenPacket(loops loop.Set, address string, handler PacketHandler, config PacketConfig) (*PacketConn, error) {
	l := loops.Next()
	sockets, err := listenPacket(l.Loops(), address, handler, config)
	if err != nil {
		return nil, err
	}
	return startPacketConn(l, sockets[0], standalone, handler, config)
}

func listenPacket(loops []*loop.Loop, address string, handler PacketHandler, config PacketConfig) ([]backend.PacketSocket, error) {
	e, err := parseEndpoint(address, packetNetworks)
	if err = cmp.Or(err, config.check(handler), e.checkListen(loops)); err != nil {
		return nil, err
	}
	return loopio.Of(loops[0]).Network().ListenPacket(e.network, e.address, len(loops), config.Socket.forBackend(config.ReusePort))
}

// DialUDP opens a socket that is connected to one peer, on the next loop of loops. It gets
// no other's datagrams, and a [SendErrorHandler] learns of "connection refused". It is
// goroutine-safe, and waits only to resolve a name, which it refuses to do on a loop.
func DialUDP(ctx context.Context, loops loop.Set, address string, handler PacketHandler, config PacketConfig) (*PacketConn, error) {
	l := loops.Next()
	e, err := parseEndpoint(address, packetNetworks)
	if err = cmp.Or(err, config.check(handler), e.checkListen(nil), loopio.Of(l).Admit()); err != nil {
		return nil, err
	}
	socket, err := loopio.Of(l).Network().DialPacket(ctx, e.network, e.address, config.Socket.forBackend(config.ReusePort))
	if err != nil {
		return nil, err
	}
	return startPacketConn(l, socket, standalone, handler, config)
}

// startPacketConn closes the socket if it fails.
func startPacketConn(l *loop.Loop, socket backend.PacketSocket, role packetRole, handler PacketHandler, config PacketConfig) (*PacketConn, error) {
	c := &PacketConn{loop: l, handler: handler, socket: socket, role: role, maxOutput: cmp.Or(config.MaxOutput, 4<<20), done: make(chan struct{})}
	c.local, c.peer = socket.Addrs()
	c.flushRequested = true // so that nothing is flushed before attach
	if err := attachSoon(l, (*packetOwner)(c).attach); err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

// attachSoon runs attach on the loop, which until then cannot finish a graceful shutdown.
func attachSoon(l *loop.Loop, attach func()) error {
	io := loopio.Of(l)
	if err := io.Hold(); err != nil {
		return err
	}
	err := io.Step(func() {
		defer io.Release()
		attach()
	})
	if err != nil {
		io.Release()
	}
	return err
}

// A PacketServer is a UDP service on several loops, with a socket on each. When its loops
// shut down it stops reading, and sends replies until their holds and pool work have ended.
type PacketServer struct{ conns []*PacketConn }

// ListenUDP serves a UDP address on all of loops. Each peer's datagrams go to one of them.
// It is goroutine-safe, and waits only to resolve a name, which it refuses to do on a loop.
func ListenUDP(loops loop.Set, address string, handler PacketHandler, config PacketConfig) (*PacketServer, error) {
	sockets, err := listenPacket(loops.Loops(), address, handler, config)
	if err != nil {
		return nil, err
	}
	return startPacketServer(loops.Loops(), sockets, handler, config)
}

// ServeUDP is ListenUDP for sockets that are already open, such as those of
// [PacketServer.Sockets] or from socket activation. They go to the loops in turn. It takes
// them over and closes conns, also on failure. It is goroutine-safe and does not wait.
func ServeUDP(loops loop.Set, conns []net.PacketConn, handler PacketHandler, config PacketConfig) (*PacketServer, error) {
	all := loops.Loops()
	defer closeAll(conns)
	if len(conns) == 0 {
		return nil, errors.New("transport: no socket to serve")
	}
	if err := cmp.Or(config.check(handler), checkRunning(all)); err != nil {
		return nil, err
	}
	var sockets []backend.PacketSocket
	for _, conn := range conns {
		socket, err := servePacket(all[0], conn, config)
		if err != nil {
			closeSockets(sockets)
			return nil, err
		}
		sockets = append(sockets, socket)
	}
	return startPacketServer(all, sockets, handler, config)
}

func servePacket(l *loop.Loop, conn net.PacketConn, config PacketConfig) (backend.PacketSocket, error) {
	udp, _ := conn.(*net.UDPConn)
	if udp == nil {
		return nil, fmt.Errorf("transport: cannot serve a %T: it is not an open UDP socket of package net", conn)
	}
	return loopio.Of(l).Network().ServePacket(udp, config.Socket.forBackend(false))
}

func startPacketServer(loops []*loop.Loop, sockets []backend.PacketSocket, handler PacketHandler, config PacketConfig) (*PacketServer, error) {
	s := &PacketServer{}
	for i, socket := range sockets {
		role := serving
		if local, _ := socket.Addrs(); slices.ContainsFunc(s.conns, func(c *PacketConn) bool { return c.local == local }) {
			role = servingUnicast
		}
		c, err := startPacketConn(loops[i%len(loops)], socket, role, handler, config)
		if err != nil {
			closeSockets(sockets[i+1:])
			s.Close()
			return nil, err
		}
		s.conns = append(s.conns, c)
	}
	return s, nil
}

func closeSockets(sockets []backend.PacketSocket) {
	for _, socket := range sockets {
		socket.Close()
	}
}

func closeAll(conns []net.PacketConn) {
	for _, conn := range conns {
		if conn != nil {
			_ = conn.Close() // it may be closed already
		}
	}
}

// Addr returns the first socket's address, with the real port. It is goroutine-safe.
func (s *PacketServer) Addr() net.Addr { return s.conns[0].Addr() }

// Conns returns the server's sockets. Any can send, and the first is the one to join
// multicast groups. It is goroutine-safe.
func (s *PacketServer) Conns() []*PacketConn { return slices.Clone(s.conns) }

// Sockets returns another handle on each socket, for [ServeUDP] in a new process. The
// caller closes them. It is goroutine-safe and does not wait.
func (s *PacketServer) Sockets() (copies []net.PacketConn, err error) {
	for _, c := range s.conns {
		socket, err := c.Socket()
		if err != nil {
			closeAll(copies)
			return nil, err
		}
		copies = append(copies, socket)
	}
	return copies, nil
}

// Close is [PacketConn.Close] for each socket. It is goroutine-safe and never waits.
func (s *PacketServer) Close() {
	for _, c := range s.conns {
		_ = c.Close() // it fails only if that one is closing already
	}
}
