// Package memnet is a network in memory, whose TCP, Unix and UDP sockets behave as those of
// Linux do on loopback. It has no goroutine and no descriptor, and every wait in it is one
// that package testing/synctest counts as durable.
//
// Every IP address belongs to this host. Everything here is goroutine-safe.
package memnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"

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

// Listen opens a TCP or Unix listener. A Unix name has no file.
func (n *Network) Listen(network, address string, options backend.Options) (net.Listener, error) {
	if isUDP(network) {
		return nil, &net.OpError{Op: "listen", Net: network, Err: net.UnknownNetworkError(network)}
	}
	l := &Listener{network: n, options: options, backlog: backlog}
	l.changed.L = &n.mu
	if err := n.open(network, address, options, func(b *binding) { l.binding, b.listener = b, l }); err != nil {
		return nil, err
	}
	return l, nil
}

// ListenPacket opens a UDP socket.
func (n *Network) ListenPacket(network, address string, options backend.Options) (net.PacketConn, error) {
	if !isUDP(network) {
		return nil, &net.OpError{Op: "listen", Net: network, Err: net.UnknownNetworkError(network)}
	}
	c := n.newPacketConn(options)
	if err := n.open(network, address, options, func(b *binding) { c.binding, b.packets = b, c }); err != nil {
		return nil, err
	}
	return c, nil
}

func isUDP(network string) bool { return strings.HasPrefix(network, "udp") }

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

// Dial connects. It knows localhost and the names that sockets have been bound to, and never
// asks the system's resolver.
func (n *Network) Dial(ctx context.Context, network, address string, resolver *net.Resolver, options backend.Options) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || network == "unix" || resolver == nil || resolver.Dial == nil {
		return n.dial(ctx, network, address, options)
	}
	ips, err := resolver.LookupNetIP(ctx, "ip"+network[3:], host)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	var first error
	for _, ip := range ips {
		conn, err := n.dial(ctx, network, net.JoinHostPort(ip.String(), port), options)
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func (n *Network) dial(ctx context.Context, network, address string, options backend.Options) (net.Conn, error) {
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
