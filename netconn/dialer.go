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
	raw, err := transport.DialWait(ctx, d.Loops.Next(), network+"://"+address, events{family: &family{network: network}}, d.Config)
	if err == nil {
		return connOf(raw), nil
	}
	if _, worded := errors.AsType[*net.OpError](err); !worded {
		err = &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return nil, err
}
