package netconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"time"
)

// An httpListener yields new connections, and again those that come back from a handshake or
// from sleep. All of them pass through the Listener's queue.
type httpListener struct {
	*Listener
	owner *HTTPServer
	tls   func() *tls.Config // or nil

	awayMu sync.Mutex
	away   map[*httpConn]struct{} // those that net/http does not know of; nil once Accept has failed
}

func (l *httpListener) Accept() (net.Conn, error) {
	for {
		c, err := l.accept()
		if err != nil {
			l.closeAway() // which http.Server's Shutdown and Close wait for
			return nil, err
		}
		if c.http != nil {
			l.awayMu.Lock()
			delete(l.away, c.http)
			l.awayMu.Unlock()
			return c.http.forServer(), nil
		}
		c.http = &httpConn{Conn: c, base: c, listener: l}
		if l.tls == nil {
			return c.http.forServer(), nil
		}
		session := tls.Server(c, l.tls())
		c.http.Conn = session
		l.keep(c.http)
		go l.shakeHands(c, session)
	}
}

// shakeHands comes before net/http sees the connection, since that would end a *tls.Conn for
// good on letting go of it. It still reports a failure, which the session remembers.
func (l *httpListener) shakeHands(c *Conn, session *tls.Conn) {
	server, deadline := l.owner.server, time.Time{}
	for _, timeout := range []time.Duration{server.ReadHeaderTimeout, server.ReadTimeout, server.WriteTimeout} {
		if end := time.Now().Add(timeout); timeout > 0 && (deadline.IsZero() || end.Before(deadline)) {
			deadline = end
		}
	}
	ctx := context.WithValue(context.Background(), http.ServerContextKey, server)
	ctx = context.WithValue(ctx, http.LocalAddrContextKey, c.LocalAddr())
	defer func() {
		// net/http would have survived a panic in one of the configuration's callbacks.
		if value := recover(); value != nil {
			l.logPanic(c, value)
			_ = c.Close()
		}
		l.enqueue(c)
	}()
	_ = c.SetDeadline(deadline) // a closed connection fails the handshake
	_ = session.HandshakeContext(ctx)
	_ = c.SetDeadline(time.Time{})
}

func (l *httpListener) logPanic(c *Conn, value any) {
	cmp.Or(l.owner.server.ErrorLog, log.Default()).Printf("http: panic serving %v: %v\n%s", c.RemoteAddr(), value, debug.Stack())
}

// keep reports whether the connection will either be accepted again or closed with the listener.
func (l *httpListener) keep(h *httpConn) bool {
	l.awayMu.Lock()
	defer l.awayMu.Unlock()
	if l.away != nil {
		l.away[h] = struct{}{}
	}
	return l.away != nil
}

func (l *httpListener) closeAway() {
	l.awayMu.Lock()
	away := l.away
	l.away = nil
	l.awayMu.Unlock()
	for h := range away {
		_ = h.closeForGood() // its user may have come first
		if hook := l.owner.connState; hook != nil && h.slept {
			hook(h.Conn, http.StateClosed)
		}
	}
}
