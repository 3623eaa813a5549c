package client

import (
	"net/netip"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/epoll"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/uring"
)

// A caller is one of the generator's connections. It has at most one exchange
// under way.
type caller struct {
	socket backend.Socket
	unsent [1][]byte
	want   []byte
	began  time.Duration
	ended  time.Duration // when the last exchange did
	turn   int           // exchanges begun
	tls    *tlsClient
}

// A generator is the load. A costly one would hide the differences between
// servers, so it works on a bare backend, reads the clock once for each batch and
// does not allocate. On a core of its own it never sleeps, so the server does not pay
// for waking it.
type generator struct {
	workload.Params
	sleeps bool
	// The kind's traits, which each reply needs.
	broadcasts, reconnects, beside bool

	backend backend.Backend
	deliver backend.Deliver
	server  netip.AddrPort // to reconnect to
	script  []exchange
	side    exchange // the timed one in BesideWorker
	callers []caller
	now     time.Duration
	err     error

	unanswered int // callers without a first reply
	listeners  int // callers that the current broadcast has yet to reach

	// At a fixed rate, bursts are due on a schedule that ignores the server, and
	// latency counts from then if the server kept every caller busy. So a stall shows
	// in every burst that it delayed, and the generator's own late wakeup in none.
	idle     fifo.Queue[*caller]
	due, gap time.Duration

	replied   int // bytes, so that a long reply counts for its part in a turn
	busy      time.Duration
	latencies metric.Latencies
}

// shortestSleep is the least gap between requests that the generator sleeps through.
// With shorter ones it would oversleep, and send in clumps that are cheap to serve.
const shortestSleep = 500 * time.Microsecond

func newGenerator(job workload.Job) (*generator, error) {
	p := job.Params
	b, err := uring.Config{Entries: 1024, Buffers: 1024}.New()
	if err != nil {
		if b, err = epoll.New(); err != nil {
			return nil, err
		}
	}
	g := &generator{Params: p, backend: b, script: newScript(p), callers: make([]caller, 0, p.Conns), latencies: metric.NewLatencies()}
	g.deliver = g.handle
	g.broadcasts, g.reconnects, g.beside = p.Kind.Broadcasts(), p.Kind.Reconnects(), p.Kind.Beside()
	if p.Kind == workload.BesideWorker {
		message := append([]byte{wire.ForWorker}, wire.Payload(p.Size-1)...)
		g.side = exchange{message, message}
	}
	if p.Rate > 0 {
		g.gap = max(time.Second*time.Duration(p.Depth)/time.Duration(p.Rate), 1)
	}
	g.sleeps = job.SharedCore && (g.gap == 0 || g.gap >= shortestSleep)
	if p.Kind == workload.WSUpgrade {
		g.script, err = upgradeScript(job.Server.Addr)
	}
	return g, err
}

// adopt takes over a session's socket.
func (g *generator) adopt(s *session) (err error) {
	defer s.raw.Close()
	if g.reconnects {
		if g.server, err = netip.ParseAddrPort(s.raw.RemoteAddr().String()); err != nil {
			return err
		}
	}
	fd, err := system.Duplicate(s.raw.(syscall.Conn))
	if err != nil {
		return err
	}
	if s.tls != nil {
		s.tls.Conn = nil
	}
	socket := backend.Socket{FD: fd, Slot: uint32(len(g.callers)), Unix: g.Kind == workload.UnixEcho}
	g.callers = append(g.callers, caller{socket: socket, tls: s.tls})
	g.backend.Start(backend.Receive, socket)
	return nil
}

// warmUp starts the load, and runs it for d. It then gives the server a little
// longer, if need be, to answer each connection once.
func (g *generator) warmUp(d time.Duration) error {
	const patience, step = time.Second, 10 * time.Millisecond
	g.unanswered, g.listeners = len(g.callers), len(g.callers)
	g.now = metric.Clock()
	g.due = g.now
	for i := range g.callers {
		g.next(&g.callers[i])
	}
	g.fail(g.backend.Flush(g.deliver))
	g.run(d)
	for end := g.now + patience; g.unanswered > 0 && g.now < end && g.err == nil; {
		g.run(step)
	}
	return g.err
}

// measure runs the load for d against the server process pid.
func (g *generator) measure(d time.Duration, pid int) (metric.Sample, error) {
	g.replied, g.busy = 0, 0
	g.latencies.Reset()
	cpu := system.CPUTime(pid)
	g.now = metric.Clock()
	start := g.now
	g.due = start
	g.run(d)
	cpu = system.CPUTime(pid) - cpu
	if g.gap > 0 {
		g.recordOverdue()
	}
	sample := g.latencies.Sample()
	sample.AddRate(g.replied/(len(g.script[0].reply)/g.Depth), g.now-start, cpu)
	if g.Kind.HasTasks() {
		delete(sample, metric.CPUPerOp) // most of it was not for the requests
	}
	if !g.sleeps {
		sample[metric.ClientBusy] = metric.Percent(g.busy, g.now-start)
	}
	return sample, g.err
}

// recordOverdue counts what a stalled server has not answered, at its age so far.
func (g *generator) recordOverdue() {
	for i := range g.callers {
		if c := &g.callers[i]; len(c.want) > 0 {
			g.latencies.Record(g.now - c.began)
		}
	}
	for ; g.due < g.now; g.due += g.gap {
		g.latencies.Record(g.now - g.due)
	}
}

func (g *generator) run(d time.Duration) {
	worked := false
	for end := g.now + d; g.now < end && g.err == nil; {
		outcome, err := g.backend.Wait(g.patience(end))
		g.fail(err)
		now := metric.Clock()
		if worked {
			g.busy += now - g.now
		}
		g.now, worked = now, outcome == backend.Ready
		if worked {
			g.backend.Process(g.deliver)
		}
		for ; g.idle.Len() > 0 && g.due <= now; g.due += g.gap {
			if c := g.idle.Pop(); c.ended > g.due {
				g.begin(c, g.due)
			} else {
				g.begin(c, now)
			}
		}
		g.fail(g.backend.Flush(g.deliver))
	}
}

// patience is how long a wait may last.
func (g *generator) patience(end time.Duration) time.Duration {
	if !g.sleeps {
		return 0
	}
	if g.idle.Len() > 0 {
		end = min(end, g.due)
	}
	return max(end-metric.Clock(), 0)
}

func (g *generator) fail(err error) {
	if g.err == nil {
		g.err = err
	}
}
