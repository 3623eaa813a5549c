// Package memnet is a network in memory, whose TCP, Unix and UDP sockets behave as those of
// Linux do on loopback. It has no goroutine and no descriptor, and every wait in it is one
// that package testing/synctest counts as durable.
//
// Every IP address belongs to this host. Everything here is goroutine-safe.
package memnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

const firstPort = 32768

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// Names get their addresses from the range that is set aside for tests.
	firstNamed = netip.AddrFrom4([4]byte{198, 18, 0, 1})
)

// A Network is a portable.System.
type Network struct {
	mu       sync.Mutex // guards every socket too
	bindings map[place][]*binding
	names    map[string]netip.Addr
	nextIP   netip.Addr
	nextPort uint16
}

// New returns a network in which nothing listens.
func New() *Network {
	return &Network{
		bindings: map[place][]*binding{}, names: map[string]netip.Addr{"localhost": loopback4}, nextIP: firstNamed, nextPort: firstPort,
	}
}

// A place is a port, or a Unix name.
type place struct {
	protocol string
	port     uint16
	name     string
}

type binding struct {
	place
	ip            netip.Addr
	shared, only6 bool
	listener      *Listener
	packets       *PacketConn
}

// covers reports whether traffic to ip reaches the binding.
func (b *binding) covers(ip netip.Addr) bool {
	switch {
	case !b.ip.IsUnspecified():
		return b.ip == ip
	case b.ip.Is4():
		return ip.Is4()
	}
	return ip.Is6() || !b.only6
}

func (b *binding) addr() net.Addr {
	return addrOf(b.protocol, backend.Address{IP: netip.AddrPortFrom(b.ip, b.port), Name: b.name})
}

func addrOf(protocol string, a backend.Address) net.Addr {
	if protocol == "udp" {
		return net.UDPAddrFromAddrPort(a.IP)
	}
	return a.Addr()
}

// resolve reads an address. To bind to a host name makes that name known.
func (n *Network) resolve(network, address string, binds bool) (*binding, error) {
	b := &binding{place: place{protocol: strings.TrimRight(network, "46")}, only6: strings.HasSuffix(network, "6")}
	switch b.protocol {
	case "unix":
		b.name = address
		return b, nil
	case "tcp", "udp":
	default:
		return nil, net.UnknownNetworkError(network)
	}
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := net.LookupPort(network, service)
	if err != nil {
		return nil, err
	}
	if b.ip, err = n.lookUp(host, binds); err != nil {
		return nil, err
	}
	switch b.port = uint16(port); {
	case strings.HasSuffix(network, "4") && host == "":
		b.ip = netip.IPv4Unspecified()
	case strings.HasSuffix(network, "4") && b.ip.Is6(), b.only6 && b.ip.Is4():
		return nil, &net.AddrError{Err: "no suitable address found", Addr: host}
	case network == b.protocol && binds && b.ip.IsUnspecified():
		b.ip = netip.IPv6Unspecified() // as in package net, it serves both versions
	}
	if !binds && b.ip.IsUnspecified() {
		if b.ip = loopback4; b.only6 || host == "::" {
			b.ip = netip.IPv6Loopback()
		}
	}
	return b, nil
}

func (n *Network) lookUp(host string, binds bool) (netip.Addr, error) {
	if host == "" {
		return netip.IPv6Unspecified(), nil
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap(), nil
	}
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, known := n.names[name]; !known && !binds {
		return netip.Addr{}, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	} else if !known {
		n.names[name], n.nextIP = n.nextIP, n.nextIP.Next()
	}
	return n.names[name], nil
}

// bind claims b's place, or a free one if it has none. The caller holds n.mu, as for the
// next three.
func (n *Network) bind(b *binding) error {
	if b.port == 0 && b.name == "" {
		b.place = n.freePlace(b.protocol)
	}
	for _, other := range n.bindings[b.place] {
		if (b.covers(other.ip) || other.covers(b.ip)) && (!b.shared || !other.shared) {
			return os.NewSyscallError("bind", syscall.EADDRINUSE)
		}
	}
	n.bindings[b.place] = append(n.bindings[b.place], b)
	return nil
}

func (n *Network) unbind(b *binding) {
	if n.bindings[b.place] = slices.DeleteFunc(n.bindings[b.place], func(other *binding) bool { return other == b }); len(n.bindings[b.place]) == 0 {
		delete(n.bindings, b.place)
	}
}

func (n *Network) freePlace(protocol string) place {
	for {
		p := place{protocol: protocol, port: n.nextPort}
		if n.nextPort = max(n.nextPort+1, firstPort); protocol == "unix" {
			p.name, p.port = fmt.Sprintf("@%05x", p.port), 0
		}
		if n.bindings[p] == nil {
			return p
		}
	}
}

// route returns the socket that traffic from a port reaches, or nil.
func (n *Network) route(to place, ip netip.Addr, from uint16) *binding {
	reached := slices.DeleteFunc(slices.Clone(n.bindings[to]), func(b *binding) bool { return !b.covers(ip) })
	if len(reached) == 0 {
		return nil
	}
	return reached[int(from)%len(reached)]
}

func sourceFor(to netip.Addr) netip.Addr {
	if to.Is4() {
		return loopback4
	}
	return netip.IPv6Loopback()
}

// Listen opens a TCP or Unix listener. A Unix name has no file.
func (n *Network) Listen(network, address string, options backend.Options) (net.Listener, error) {
	l := &Listener{network: n, options: options}
	l.changed.L = &n.mu
	if err := n.open(network, address, options, func(b *binding) { l.binding, b.listener = b, l }); err != nil {
		return nil, err
	}
	return l, nil
}

// ListenPacket opens a UDP socket.
func (n *Network) ListenPacket(network, address string, options backend.Options) (net.PacketConn, error) {
	c := n.newPacketConn(options)
	if err := n.open(network, address, options, func(b *binding) { c.binding, b.packets = b, c }); err != nil {
		return nil, err
	}
	return c, nil
}

func (n *Network) open(network, address string, options backend.Options, attach func(*binding)) error {
	b, err := n.resolve(network, address, true)
	if err != nil {
		return &net.OpError{Op: "listen", Net: network, Err: err}
	}
	b.shared = options.ReusePort
	attach(b)
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.bind(b); err != nil {
		return &net.OpError{Op: "listen", Net: network, Addr: b.addr(), Err: err}
	}
	return nil
}

// Dial connects. It knows localhost and the names that sockets have been bound to, and asks
// no resolver.
func (n *Network) Dial(ctx context.Context, network, address string, _ *net.Resolver, options backend.Options) (net.Conn, error) {
	to, err := n.resolve(network, address, false)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if to.protocol == "udp" {
		c := n.newPacketConn(options)
		c.peer, c.binding = netip.AddrPortFrom(to.ip, to.port), &binding{place: place{protocol: "udp"}, ip: sourceFor(to.ip), packets: c}
		return c, n.bind(c.binding)
	}
	conn, err := n.connect(ctx, to, options)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: to.addr(), Err: err}
	}
	return conn, nil
}

// TakeOver returns a new handle on a listener or connection of this network, and closes
// the old one.
func (n *Network) TakeOver(socket io.Closer) (io.Closer, error) {
	switch s := socket.(type) {
	case *Conn:
		return s.move()
	case *Listener:
		return s.move()
	}
	_ = socket.Close() // the error below says more
	return nil, fmt.Errorf("cannot adopt a %T: it is not a socket of the in-memory network: %w", socket, errors.ErrUnsupported)
}
