package websocket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// Config configures a server. The zero value works.
type Config struct {
	Options
	// Origins are the other sites whose pages may connect, as "https://example.com",
	// "https://*.example.com" or "*". Pages from the request's own host always may.
	Origins []string
	// KeepReading lets a connection go on reading while it is not writable.
	KeepReading bool

	// Transport and MemoryBudget (512 MiB) apply to connections that do not come from
	// a netconn listener. Those that do keep the listener's.
	Transport    transport.Options
	MemoryBudget int64
}

// A Server turns HTTP requests into connections on loops. Shutting those down shuts
// it down too.
type Server struct {
	loops   loop.Set
	handler Handler
	config  Config
	origins originPolicy
	budget  *transport.Budget
	done    chan struct{}

	mu                sync.Mutex
	homes             map[*loop.Loop]*home
	live              int          // connections and upgrades under way
	stage             loopio.Stage // zero until Shutdown
	upgraded, refused uint64
}

// NewServer returns a server that is ready for requests. A connection from a netconn
// listener stays on its loop, and any other moves to one of loops. It is goroutine-safe.
func NewServer(loops loop.Set, handler Handler, config Config) (*Server, error) {
	switch {
	case loops == nil:
		return nil, errors.New("websocket: a server needs loops")
	case handler == nil:
		return nil, errNilHandler
	case config.MemoryBudget < 0:
		return nil, fmt.Errorf("websocket: MemoryBudget is negative (%d)", config.MemoryBudget)
	}
	origins, err := newOriginPolicy(config.Origins)
	if err = cmp.Or(err, config.complete(), config.Transport.Check()); err != nil {
		return nil, err
	}
	return &Server{
		loops: loops, handler: handler, config: config, origins: origins, done: make(chan struct{}),
		budget: transport.NewBudget(cmp.Or(config.MemoryBudget, 512<<20)), homes: map[*loop.Loop]*home{},
	}, nil
}

// ServeHTTP is Upgrade with no state. It waits as that does, and is goroutine-safe.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = s.Upgrade(w, r, nil) // the client has been told, and Stats counts it
}

// enter counts a connection from before its upgrade, unless a shutdown has begun.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stage == 0 {
		s.live++
	}
	return s.stage == 0
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live--; s.live == 0 && s.stage != 0 {
		close(s.done)
	}
}

// homeOn counts an upgrade. It returns the home for a connection on l, and how far a shutdown
// has got.
func (s *Server) homeOn(l *loop.Loop) (*home, loopio.Stage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.homes[l] == nil {
		s.homes[l] = &home{loop: l, handler: s.handler, options: &s.config.Options, server: s}
	}
	s.upgraded++
	return s.homes[l], s.stage
}

// Shutdown refuses further upgrades, closes each connection with [GoingAway] once its
// holds are released, and waits until all have ended. If ctx ends first, it aborts
// the rest and returns ctx.Err(). The loops and the HTTP server go on running. On any
// loop's goroutine it only begins the shutdown. It can be called again, and is
// goroutine-safe.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stop(loopio.StageDrain)
	return loopio.AwaitShutdown(ctx, loop.OnAnyLoop(), func() bool { return s.stop(loopio.StageAbort) > 0 }, s.done)
}

func (s *Server) stop(stage loopio.Stage) (live int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stage == 0 && s.live == 0 {
		close(s.done)
	}
	s.stage = max(s.stage, stage)
	for l, h := range s.homes {
		_ = loopio.Of(l).Post(func() { // a loop refuses only once its connections are closed
			for c := h.first; c != nil; c = c.next {
				c.stop(stage)
			}
		})
	}
	return s.live
}

func (c *Conn) stop(stage loopio.Stage) {
	switch stage {
	case loopio.StageDrain:
		c.drain()
	case loopio.StageAbort:
		c.Abort()
	}
}

// Stats is a reading of a server's counters.
type Stats struct {
	// Conns is the number open now, including upgrades under way.
	Conns int
	// Upgraded and Refused count requests.
	Upgraded, Refused uint64
	// MessagesIn counts the messages delivered, and MessagesOut those queued.
	MessagesIn, MessagesOut uint64
	// Violations counts the connections closed for breaking a rule or a limit, and
	// Unanswered those that the heartbeat found dead.
	Violations, Unanswered uint64
}

// Stats reads the counters. It is goroutine-safe.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{Conns: s.live, Upgraded: s.upgraded, Refused: s.refused}
	for _, h := range s.homes {
		stats.MessagesIn += h.counters.messagesIn.Load()
		stats.MessagesOut += h.counters.messagesOut.Load()
		stats.Violations += h.counters.violations.Load()
		stats.Unanswered += h.counters.unanswered.Load()
	}
	return stats
}
