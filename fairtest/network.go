package fairtest

import (
	"context"
	"net"
	"strings"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/transport"
)

// Listen serves handler on the kit's loop, at a free TCP address. It is not goroutine-safe.
func (k *Kit) Listen(handler transport.Handler, config transport.Config) *transport.Server {
	k.t.Helper()
	server, err := transport.Listen(k.Loop(), "tcp://127.0.0.1:0", handler, config)
	k.check(err)
	k.Settle()
	return server
}

// Dial connects a new peer to a TCP or Unix address, and settles. It is not goroutine-safe.
func (k *Kit) Dial(addr net.Addr) *Peer {
	k.t.Helper()
	conn, err := k.DialContext(context.Background(), addr.Network(), addr.String())
	k.check(err)
	return k.NewPeer(conn)
}

// Connect is Listen and then Dial, for a test that needs one connection. It is not
// goroutine-safe.
func (k *Kit) Connect(handler transport.Handler, config transport.Config) *Peer {
	k.t.Helper()
	return k.Dial(k.Listen(handler, config).Addr())
}

// DialContext is that of net.Dialer on the kit's network, for clients such as net/http and
// crypto/tls. It is goroutine-safe, and waits only while a listener's queue is full.
func (k *Kit) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return k.network.Dial(ctx, network, address, nil, backend.Options{})
}

// An Upstream is a server that the code under test dials. It is also a net.Listener, for
// one such as net/http.
type Upstream struct {
	net.Listener
	kit *Kit
}

// NewUpstream listens until the test ends, at an address as package transport reads it. A host
// name, as in "db.example:5432", can be dialled from then on. It is not goroutine-safe.
func (k *Kit) NewUpstream(address string) *Upstream {
	k.t.Helper()
	network, address := splitScheme(address, "tcp")
	listener, err := k.network.Listen(network, address, backend.Options{})
	k.check(err)
	k.sockets = append(k.sockets, listener)
	return &Upstream{listener, k}
}

// Next settles, and returns the next connection. It fails the test if there is none. It is not
// goroutine-safe.
func (u *Upstream) Next() *Peer {
	u.kit.t.Helper()
	if u.kit.Settle(); !isReadable(u.Listener) {
		u.kit.t.Fatalf("fairtest: nothing has connected to %v", u.Addr())
	}
	conn, err := u.Accept()
	u.kit.check(err)
	return u.kit.NewPeer(conn)
}

func isReadable(socket any) bool { return socket.(interface{ Ready(write bool) bool }).Ready(false) }

func splitScheme(address, fallback string) (network, rest string) {
	address = strings.TrimSpace(address)
	if scheme, rest, found := strings.Cut(address, "://"); found {
		return strings.ToLower(scheme), rest
	}
	return fallback, address
}
