package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"iter"
	"net"
	"sync/atomic"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// Config configures a server. The zero value works.
type Config struct {
	// Options apply to each connection.
	Options
	// Preface, if set, reads a header ahead of everything else, such as a PROXY header.
	Preface Preface
	// TLS makes it a TLS server. OnOpen then follows the handshake.
	TLS *tls.Config
	// MaxHandshakes bounds the TLS handshakes that are computing; others wait their turn.
	// One that waits for its peer does not count. The default is 1,024.
	MaxHandshakes int
	// MaxConns bounds the open connections; others are closed as they arrive. The
	// default is no limit.
	MaxConns int
	// MemoryBudget is the size of the server's [Budget]. The default is 512 MiB.
	MemoryBudget int64
	// ReusePort sets SO_REUSEPORT, and opens as many TCP listeners as there are loops.
	ReusePort bool
}

func (c *Config) complete() error {
	c.MaxHandshakes, c.MemoryBudget = cmp.Or(c.MaxHandshakes, 1024), cmp.Or(c.MemoryBudget, defaultBudget)
	if c.TLS != nil {
		if _, err := TLSServer.resolve(c.TLS, accepted); err != nil {
			return err
		}
	}
	return cmp.Or(c.Options.complete(), notNegative("MaxHandshakes", c.MaxHandshakes),
		notNegative("MaxConns", c.MaxConns), notNegative("MemoryBudget", c.MemoryBudget))
}

// A Server accepts connections onto a set of loops. Shutting those down shuts it
// down too.
type Server struct {
	config     Config
	loops      loop.Set
	shards     map[*loop.Loop]*shard
	budget     Budget
	handshakes *places
	acceptor

	stage             atomic.Uint32 // a loopio.Stage, once Shutdown is called
	conns             atomic.Int64
	accepted, refused atomic.Uint64
	live              atomic.Int64 // connections, and one while it accepts
	done              chan struct{}
}

func newServer(loops loop.Set, handler Handler, config Config) (*Server, error) {
	if handler == nil {
		return nil, errNilHandler
	}
	if err := config.complete(); err != nil {
		return nil, err
	}
	s := &Server{config: config, loops: loops, shards: map[*loop.Loop]*shard{}, done: make(chan struct{})}
	s.budget.limit, s.handshakes = config.MemoryBudget, newPlaces(config.MaxHandshakes)
	for _, l := range loops.Loops() {
		s.shards[l] = newShard(s, l, handler)
	}
	return s, nil
}

// Addr returns the listening address, with the real port. It is goroutine-safe.
func (s *Server) Addr() net.Addr { return s.listeners[0].Addr() }

// Done is closed once the listener and every connection are. It is goroutine-safe.
func (s *Server) Done() <-chan struct{} { return s.done }

// Conns yields the connections that are between OnOpen and OnClose, in no order. It is
// goroutine-safe.
func (s *Server) Conns() iter.Seq[*Conn] {
	return func(yield func(*Conn) bool) {
		for _, roster := range s.budget.rosters {
			for _, c := range roster.snapshot() {
				c.mu.Lock()
				open := c.opened && !c.Closed()
				c.mu.Unlock()
				if open && !yield(c) {
					return
				}
			}
		}
	}
}

// Shutdown stops accepting, tells each connection that it is draining, and waits
// until all are closed. If ctx ends first, it aborts the rest and returns
// ctx.Err(). The loops go on running. On any loop's goroutine it only begins the
// shutdown. It can be called again, and is goroutine-safe.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop(loopio.StageDrain)
	return loopio.AwaitShutdown(ctx, loop.OnAnyLoop(), s.abort, s.done)
}

func (s *Server) abort() (anyLeft bool) {
	if anyLeft = s.live.Load() > 0; anyLeft {
		s.stop(loopio.StageAbort)
	}
	return anyLeft
}

func (s *Server) stop(stage loopio.Stage) {
	s.stage.Or(uint32(stage)) // StageAbort has the bits of StageDrain
	s.stopAccepting(stage)
	for _, shard := range s.shards {
		// A drain follows the tasks that may still write. An abort waits for nothing.
		submit := shard.home.io.Post
		if stage == loopio.StageAbort {
			submit = shard.home.io.Step
		}
		_ = submit(func() { // a loop refuses only once it has closed its sockets
			for _, c := range shard.home.roster.snapshot() {
				(*connOwner)(c).Stop(stage)
			}
		})
	}
}

// forget counts a connection out.
func (s *Server) forget() {
	s.conns.Add(-1)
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
	// Buffered is the memory that counts against MemoryBudget.
	Buffered int64
}

// Stats reads the counters. It is goroutine-safe.
func (s *Server) Stats() ServerStats {
	stats := ServerStats{Conns: int(s.conns.Load()), Accepted: s.accepted.Load(), Refused: s.refused.Load(), Buffered: s.budget.Used()}
	for _, shard := range s.shards {
		stats.BytesIn += shard.bytesIn.Load()
		stats.BytesOut += shard.bytesOut.Load()
	}
	return stats
}
