package netconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An HTTPServer runs an ordinary http.Server so that an idle HTTP/1 connection has no goroutine
// and no buffer. It gets them back with its next request, and the server's hooks see one
// connection throughout.
type HTTPServer struct {
	server *http.Server
	// A connection whose last pause was shorter than this keeps its goroutine for as long in the
	// next one. Any other gives it up at once.
	busyPause instant

	// As the user had set them.
	handler     http.Handler
	connState   func(net.Conn, http.ConnState)
	connContext func(context.Context, net.Conn) context.Context
	tls         *tls.Config

	draining  atomic.Bool
	listeners sync.Map // of *Listener
}

// NewHTTPServer wraps the Handler, ConnState, ConnContext and TLSConfig of server, so call it
// once, after setting those and before serving. The server's own Shutdown and Close work as ever.
func NewHTTPServer(server *http.Server) *HTTPServer {
	s := &HTTPServer{
		server: server, handler: server.Handler, connState: server.ConnState, connContext: server.ConnContext,
		tls: cmp.Or(server.TLSConfig, new(tls.Config)).Clone(), busyPause: instant(250 * time.Millisecond),
	}
	if s.handler == nil {
		s.handler = http.DefaultServeMux
	}
	if s.connContext == nil {
		s.connContext = func(ctx context.Context, _ net.Conn) context.Context { return ctx }
	}
	server.Handler, server.ConnState, server.ConnContext = http.HandlerFunc(s.handle), s.noteState, s.contextOf
	// Serve sets up HTTP/2 only for a configuration that offers it. This one makes no handshake.
	server.TLSConfig = s.tls.Clone()
	server.TLSConfig.NextProtos = []string{"h2"}
	return s
}

// Serve is that of http.Server, and returns when that does. It is goroutine-safe.
func (s *HTTPServer) Serve(l *Listener) error { return s.serve(l, nil) }

// ServeTLS is that of http.Server, with HTTP/2. It is goroutine-safe.
func (s *HTTPServer) ServeTLS(l *Listener, certFile, keyFile string) error {
	config := s.tls.Clone()
	hasCertificate := len(config.Certificates) > 0 || config.GetCertificate != nil || config.GetConfigForClient != nil
	if !hasCertificate || certFile != "" || keyFile != "" {
		certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err != nil {
			return err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return s.serve(l, sync.OnceValue(func() *tls.Config {
		config.NextProtos = s.offeredProtocols(config.NextProtos)
		return config
	}))
}

func (s *HTTPServer) serve(l *Listener, config func() *tls.Config) error {
	s.listeners.Store(l, nil)
	defer s.listeners.Delete(l)
	return s.server.Serve(&httpListener{Listener: l, owner: s, tls: config, away: map[*httpConn]struct{}{}})
}

// offeredProtocols can tell only once the server has started.
func (s *HTTPServer) offeredProtocols(given []string) []string {
	chosen, offered := s.server.Protocols, slices.Clone(given)
	offer := func(name string, spoken bool) {
		if !spoken {
			offered = slices.DeleteFunc(offered, func(other string) bool { return other == name })
		} else if !slices.Contains(offered, name) {
			offered = append(offered, name)
		}
	}
	offer("h2", s.server.TLSNextProto["h2"] != nil && (chosen == nil || chosen.HTTP2()))
	offer("http/1.1", chosen == nil || chosen.HTTP1())
	return offered
}

// Shutdown is that of http.Server, after a [Listener.Drain] in which each response asks its
// client to connect anew. So it loses no request in a restart, and takes about a second longer
// while clients are connected. It is goroutine-safe.
func (s *HTTPServer) Shutdown(ctx context.Context) error {
	s.draining.Store(true)
	var drains sync.WaitGroup
	for l := range s.listeners.Range {
		drains.Go(func() { _ = l.(*Listener).Drain(ctx) }) // it fails only with ctx, as the next step then does
	}
	drains.Wait()
	return s.server.Shutdown(ctx)
}

func (s *HTTPServer) handle(w http.ResponseWriter, r *http.Request) {
	if s.draining.Load() && r.Header.Get("Upgrade") == "" {
		w.Header().Set("Connection", "close")
	}
	keepsAlive, ctx := r.ProtoMajor == 1 && !r.Close, r.Context()
	s.handler.ServeHTTP(w, r)
	// A hijacked connection is no longer the server's, and one that is not busy is about to sleep.
	if c, ok := ctx.Value(connKey{}).(*Conn); ok && keepsAlive && c.http != nil && c.http.busy {
		c.allowBatch()
	}
}

// noteState hides from the user's hook that net/http has closed and accepted a connection which
// was only asleep.
func (s *HTTPServer) noteState(conn net.Conn, state http.ConnState) {
	if h := httpConnOf(conn); h != nil {
		if conn = h.Conn; !h.enter(state) {
			return
		}
	}
	if s.connState != nil {
		s.connState(conn, state)
	}
}

type connKey struct{}

func (s *HTTPServer) contextOf(ctx context.Context, conn net.Conn) context.Context {
	h := httpConnOf(conn)
	if h == nil {
		return s.connContext(ctx, conn)
	}
	if h.ctx == nil {
		h.ctx = context.WithValue(s.connContext(ctx, h.Conn), connKey{}, h.base)
	}
	return h.ctx
}
