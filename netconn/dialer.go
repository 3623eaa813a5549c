package netconn

import (
	"context"
	"errors"
	"net"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A Dialer opens connections on loops.
type Dialer struct {
	// Loops share out the connections. It must be set.
	Loops loop.Set
	// Config applies to each connection. Its State is not used.
	Config transport.DialConfig
}

// DialContext is that of net.Dialer, for the networks tcp, tcp4, tcp6 and unix. It
// returns a [*Conn], and is goroutine-safe.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if d.Loops == nil {
		return nil, errors.New("netconn: the Dialer has no Loops")
	}
	raw, err := transport.DialWait(ctx, d.Loops.Next(), network+"://"+address, events{}, d.Config)
	if err == nil {
		return connOf(raw), nil
	}
	if _, named := errors.AsType[*net.OpError](err); named {
		return nil, err
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: target{network, address}, Err: err}
}

// A target is an address as it was given, perhaps unresolved.
type target struct{ network, address string }

func (t target) Network() string { return t.network }
func (t target) String() string  { return t.address }
