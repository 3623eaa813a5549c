package portable

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/posix"
)

// drainPatience bounds an accept during a drain, when the client should already be there.
const drainPatience = 50 * time.Millisecond

type listener struct {
	net.Listener
	network *network
	options backend.Options
	// inherits is set if a connection arrives with the options that its listener has.
	inherits bool

	mu       sync.Mutex // orders the deadlines of Drain and Accept
	draining bool
}

func (n *network) Listen(network, address string, options backend.Options) (backend.Listener, error) {
	opened, err := n.system.Listen(network, address, options)
	if err != nil {
		return nil, err
	}
	return n.newListener(opened, options, isTCP(opened.Addr())), nil
}

func (n *network) Serve(original net.Listener, options backend.Options) (backend.Listener, error) {
	taken, err := n.system.TakeOver(original)
	if err != nil {
		return nil, err
	}
	opened := taken.(net.Listener)
	if err := configure(opened, opened.Addr(), options); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return n.newListener(opened, options, false), nil
}

func (n *network) newListener(opened net.Listener, options backend.Options, inherits bool) *listener {
	leaveFile(opened)
	if !isTCP(opened.Addr()) {
		options.Control = nil
	}
	return &listener{Listener: opened, network: n, options: options, inherits: inherits}
}

// leaveFile leaves a Unix socket's file to the transport, which knows whose it is.
func leaveFile(socket any) {
	if unix, ok := socket.(*net.UnixListener); ok {
		unix.SetUnlinkOnClose(false)
	}
}

func (l *listener) Accept() (backend.Stream, error) {
	for {
		draining := l.prepare()
		ready, known := hasClient(l.Listener) // also when not draining: see hasRawClient
		if draining && known && !ready {
			return backend.Stream{}, net.ErrClosed
		}
		switch conn, err := l.Listener.Accept(); {
		case err == nil:
			// An option fails here only if it is one for listeners, or the client has gone.
			_ = tune(conn, l.options)
			if !l.inherits {
				_ = configure(conn, conn.LocalAddr(), l.options)
			}
			return l.network.open(conn)
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return backend.Stream{}, posix.Error(err)
		case draining && !known:
			return backend.Stream{}, net.ErrClosed
		}
	}
}

func hasClient(l net.Listener) (ready, known bool) {
	if p, ok := l.(interface{ Ready(write bool) bool }); ok {
		return p.Ready(false), true
	}
	if raw, ok := rawOf(l); ok {
		return hasRawClient(raw), true
	}
	return false, false
}

// prepare gives an accept during a drain its deadline.
func (l *listener) prepare() (draining bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.draining {
		l.setDeadline(time.Now().Add(drainPatience))
	}
	return l.draining
}

func (l *listener) Drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draining = true
	l.setDeadline(time.Unix(1, 0))
}

func (l *listener) setDeadline(deadline time.Time) {
	if timed, ok := l.Listener.(interface{ SetDeadline(time.Time) error }); ok {
		_ = timed.SetDeadline(deadline) // it fails only once the listener is closed
	} else {
		_ = l.Close() // nothing else would end an Accept
	}
}

func (l *listener) Copy() (net.Listener, error) { return copySocket(l.Listener, net.FileListener) }
