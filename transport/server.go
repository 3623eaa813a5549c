package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// Config configures a server. The zero value works.
type Config struct {
	// Options apply to each connection.
	Options
	// TLS makes it a TLS server. OnOpen then follows the handshake.
	TLS *tls.Config
	// MaxHandshakes bounds the TLS handshakes under way; others wait their turn.
	// The default is 1,024.
	MaxHandshakes int
	// MaxConns bounds the open connections; others are closed as they arrive. The
	// default is no limit.
	MaxConns int
	// MemoryBudget bounds the sum of all unsent output and unconsumed input. Past
	// it, the connection with the largest backlog closes. The default is 512 MiB.
	MemoryBudget int64
	// ReusePort sets SO_REUSEPORT, and gives each loop a TCP listener of its own, so
	// that the kernel shares out connections instead of the group.
	ReusePort bool
}

func (c *Config) complete() error {
	c.MaxHandshakes, c.MemoryBudget = cmp.Or(c.MaxHandshakes, 1024), cmp.Or(c.MemoryBudget, 512<<20)
	if t := c.TLS; t != nil && len(t.Certificates) == 0 && t.GetCertificate == nil && t.GetConfigForClient == nil {
		return errors.New("transport: the TLS configuration has no certificate")
	}
	return cmp.Or(c.Options.complete(), notNegative("MaxHandshakes", c.MaxHandshakes),
		notNegative("MaxConns", c.MaxConns), notNegative("MemoryBudget", c.MemoryBudget))
}

// A Server accepts connections onto a set of loops. Shutting those down shuts it
// down too.
type Server struct {
	config     Config
	handler    Handler
	loops      loop.Set
	shards     map[*loop.Loop]*shard
	addr       net.Addr
	acceptors  []*acceptor
	budget     budget
	handshakes handshakeGate

	stage             atomic.Uint32 // a loopio.Stage, once Shutdown is called
	conns             atomic.Int64
	accepted, refused atomic.Uint64
	live              atomic.Int64 // acceptors and connections
	done              chan struct{}
	listening         atomic.Int64 // acceptors
	unbound           chan struct{}
}

// A shard is a server's part on one loop.
type shard struct {
	server            *Server
	bytesIn, bytesOut atomic.Uint64

	mu    sync.Mutex
	conns []*Conn
}

func newServer(loops loop.Set, handler Handler, config Config) (*Server, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	s := &Server{config: config, handler: handler, loops: loops, shards: map[*loop.Loop]*shard{}, done: make(chan struct{}), unbound: make(chan struct{})}
	s.budget.limit, s.handshakes.limit = config.MemoryBudget/chargeUnit, config.MaxHandshakes
	for _, l := range loops.Loops() {
		s.shards[l] = &shard{server: s}
	}
	return s, nil
}

// Addr returns the listening address, with the real port. It is goroutine-safe.
func (s *Server) Addr() net.Addr { return s.addr }

// Done is closed once the listener and every connection are. It is goroutine-safe.
func (s *Server) Done() <-chan struct{} { return s.done }

// Shutdown stops accepting, tells each connection that it is draining, and waits
// until all are closed. If ctx ends first, it aborts the rest and returns
// ctx.Err(). The loops go on running. On any loop's goroutine it only begins the
// shutdown. It can be called again, and is goroutine-safe.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop(loopio.StageDrain)
	if loop.OnAnyLoop() {
		go func() { _ = s.wait(ctx) }() // only to keep the deadline
		return nil
	}
	return s.wait(ctx)
}

func (s *Server) wait(ctx context.Context) error {
	select {
	case <-s.done:
	case <-ctx.Done():
		if s.live.Load() > 0 {
			s.stop(loopio.StageAbort)
			return ctx.Err()
		}
	}
	return nil
}

func (s *Server) stop(stage loopio.Stage) {
	s.stage.Or(uint32(stage)) // StageAbort has the bits of StageDrain
	s.StopAccepting()
	for l, shard := range s.shards {
		// A loop refuses only once it has closed its sockets.
		_ = loopio.Of(l).Post(func() {
			for _, c := range shard.snapshot() {
				(*connOwner)(c).Stop(stage)
			}
		})
	}
}

// StopAccepting closes the listener and leaves the connections as they are. It never
// waits: the channel is closed once the address is free. It can be called again, and
// is goroutine-safe.
func (s *Server) StopAccepting() <-chan struct{} {
	for _, a := range s.acceptors {
		_ = loopio.Of(a.loop).Post(func() { a.Stop(loopio.StageDrain) }) // or the loop has closed it
	}
	return s.unbound
}

func (s *Server) acceptorClosed() {
	if s.listening.Add(-1) == 0 {
		close(s.unbound)
	}
	s.leave()
}

func (s *Server) leave() {
	if s.live.Add(-1) == 0 {
		close(s.done)
	}
}

// ServerStats is a reading of a server's counters.
type ServerStats struct {
	// Conns is the number open now, including those in a TLS handshake.
	Conns int
	// Accepted counts connections, and Refused those turned away by MaxConns.
	Accepted, Refused uint64
	// BytesIn and BytesOut count bytes on the wire.
	BytesIn, BytesOut uint64
	// Buffered is what counts against MemoryBudget: each backlog, in whole KiB.
	Buffered int64
}

// Stats reads the counters. It is goroutine-safe.
func (s *Server) Stats() ServerStats {
	stats := ServerStats{
		Conns: int(s.conns.Load()), Accepted: s.accepted.Load(), Refused: s.refused.Load(),
		Buffered: s.budget.used.Load() * chargeUnit,
	}
	for _, shard := range s.shards {
		stats.BytesIn += shard.bytesIn.Load()
		stats.BytesOut += shard.bytesOut.Load()
	}
	return stats
}

func (s *shard) add(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.index, s.conns = int32(len(s.conns)), append(s.conns, c)
}

func (s *shard) remove(c *Conn) {
	s.mu.Lock()
	last := len(s.conns) - 1
	s.conns[last].index, s.conns[c.index] = c.index, s.conns[last]
	s.conns[last], s.conns = nil, s.conns[:last]
	s.mu.Unlock()
	s.server.conns.Add(-1)
	s.server.leave()
}

func (s *shard) snapshot() []*Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.conns)
}
