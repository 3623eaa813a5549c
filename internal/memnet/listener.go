package memnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"github.com/fairloop/fairloop/backend"
)

// backlog is Linux's default bound on the clients that wait to be accepted.
const backlog = 4096

// A Listener is a net.Listener for TCP or Unix.
type Listener struct {
	waiter
	network *Network
	binding *binding
	options backend.Options
	backlog int
	queue   []*Conn
}

// connect waits while the listener's queue is full. The caller holds n.mu.
func (n *Network) connect(ctx context.Context, to *binding, options backend.Options) (*Conn, error) {
	from := backend.Address{Name: "@"}
	if to.protocol == "tcp" {
		from = backend.Address{IP: netip.AddrPortFrom(sourceFor(to.ip), n.freePlace("tcp").port)}
	}
	for ctx.Err() == nil {
		b := n.route(to.place, to.ip, from.IP.Port())
		if b == nil && to.protocol == "unix" && !strings.HasPrefix(to.name, "@") {
			return nil, os.NewSyscallError("connect", syscall.ENOENT)
		} else if b == nil {
			return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
		}
		l := b.listener
		if len(l.queue) < l.backlog {
			client, server := n.newConn(from.Addr(), options), n.newConn(to.addr(), l.options)
			client.peer, server.peer, client.remote, server.remote = server, client, server.local, client.local
			l.queue = append(l.queue, server)
			l.changed.Broadcast()
			return client, nil
		}
		stop := context.AfterFunc(ctx, l.alert)
		l.changed.Wait()
		stop()
	}
	return nil, ctx.Err()
}

// Accept is that of net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	defer l.lock().unlock()
	if err := l.until(false, l.hasClient); err != nil {
		return nil, &net.OpError{Op: "accept", Net: l.binding.protocol, Addr: l.Addr(), Err: err}
	}
	conn := l.queue[0]
	l.queue[0], l.queue = nil, l.queue[1:]
	l.changed.Broadcast()
	return conn, nil
}

func (l *Listener) hasClient() bool { return len(l.queue) > 0 }

// Ready reports whether Accept would return at once.
func (l *Listener) Ready(bool) bool {
	defer l.lock().unlock()
	return l.closed || l.hasClient()
}

// Ignore makes further clients wait, as for a host that does not answer.
func (l *Listener) Ignore() {
	defer l.lock().unlock()
	l.backlog = 0
}

// Addr is that of net.Listener.
func (l *Listener) Addr() net.Addr { return l.binding.addr() }

// Close resets the clients that have not been accepted.
func (l *Listener) Close() error {
	defer l.lock().unlock()
	if err := l.shut(); err != nil {
		return err
	}
	l.network.unbind(l.binding)
	for _, conn := range l.queue {
		conn.peer.reset()
	}
	l.queue = nil
	return nil
}

func (l *Listener) move() (*Listener, error) {
	defer l.lock().unlock()
	if err := l.shut(); err != nil {
		return nil, err
	}
	moved := &Listener{network: l.network, binding: l.binding, options: l.options, backlog: l.backlog, queue: l.queue}
	moved.changed.L, l.binding.listener, l.queue = l.changed.L, moved, nil
	return moved, nil
}
