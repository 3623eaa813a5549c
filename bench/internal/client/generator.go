package client

import (
	"errors"
	"fmt"
	"io"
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
	turn   int // exchanges begun
	tls    *tlsClient
}

// A generator is the load. A costly one would hide the differences between
// servers, so it works on a bare backend, reads the clock once for each batch and
// does not allocate. It never sleeps, so the server does not pay for waking it.
type generator struct {
	workload.Params
	backend backend.Backend
	deliver backend.Deliver
	server  netip.AddrPort // for Churn
	script  []exchange
	side    exchange // the timed one in BesideWorker
	callers []caller
	now     time.Duration
	err     error

	unanswered int // callers without a first reply
	listeners  int // callers that the current broadcast has yet to reach

	// At a fixed rate, bursts are due on a schedule that ignores the server, and
	// latency counts from then. So a stall shows in every burst that it delayed.
	idle     fifo.Queue[*caller]
	due, gap time.Duration

	replied   int // bytes, so that a long reply counts for its part in a turn
	busy      time.Duration
	latencies metric.Latencies
}

func newGenerator(p workload.Params) (*generator, error) {
	b, err := uring.Config{Entries: 1024, Buffers: 1024}.New()
	if err != nil {
		if b, err = epoll.New(); err != nil {
			return nil, err
		}
	}
	g := &generator{Params: p, backend: b, script: newScript(p), callers: make([]caller, 0, p.Conns), latencies: metric.NewLatencies()}
	g.deliver = g.handle
	if p.Kind == workload.BesideWorker {
		message := append([]byte{wire.ForWorker}, wire.Payload(p.Size-1)...)
		g.side = exchange{message, message}
	}
	if p.Rate > 0 {
		g.gap = max(time.Second*time.Duration(p.Depth)/time.Duration(p.Rate), 1)
	}
	return g, nil
}

// add takes over a connected descriptor.
func (g *generator) add(fd int32, tls *tlsClient) {
	socket := backend.Socket{FD: fd, Slot: uint32(len(g.callers)), Unix: g.Kind == workload.UnixEcho}
	g.callers = append(g.callers, caller{socket: socket, tls: tls})
	g.backend.Start(backend.Receive, socket)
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
	sample[metric.ClientBusy] = metric.Percent(g.busy, g.now-start)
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
		outcome, err := g.backend.Wait(0)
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
			g.begin(g.idle.Pop(), g.due)
		}
		g.fail(g.backend.Flush(g.deliver))
	}
}

func (g *generator) fail(err error) {
	if g.err == nil {
		g.err = err
	}
}

// next decides what a caller does once it has no exchange under way.
func (g *generator) next(c *caller) {
	switch {
	case g.gap > 0:
		g.idle.Push(c)
	case g.Kind != workload.Broadcast:
		g.begin(c, g.now)
	default:
		if g.listeners--; g.listeners > 0 {
			return
		}
		g.listeners = len(g.callers)
		speaker := &g.callers[0]
		g.begin(speaker, g.now)
		for i := 1; i < len(g.callers); i++ {
			listener := &g.callers[i]
			listener.want, listener.began, listener.turn = speaker.want, g.now, speaker.turn
		}
	}
}

func (g *generator) begin(c *caller, at time.Duration) {
	e := &g.script[(c.turn+int(c.socket.Slot))%len(g.script)]
	if g.Kind == workload.BesideWorker && c.socket.Slot == 0 {
		e = &g.side
	}
	c.turn++
	c.unsent[0], c.want, c.began = e.request, e.reply, at
	if c.tls != nil {
		var err error
		if c.unsent[0], err = c.tls.seal(e.request); err != nil {
			g.fail(err)
			return
		}
	}
	g.backend.Send(c.socket, c.unsent[:])
}

func (g *generator) handle(e *backend.Event) {
	c := &g.callers[e.Slot]
	switch {
	case e.Op == backend.Receive && e.More:
		g.received(c, e.Data)
	case e.Op == backend.Send && (e.Err == 0 || e.Err == syscall.EAGAIN):
		if c.unsent[0] = c.unsent[0][max(e.N, 0):]; len(c.unsent[0]) > 0 {
			g.backend.Start(backend.Writable, c.socket)
		}
	case e.Op == backend.Writable && e.Err == 0:
		g.backend.Send(c.socket, c.unsent[:])
	case e.Err == syscall.ECANCELED:
		g.reconnect(c)
	case e.Err == 0:
		g.fail(fmt.Errorf("connection %d: %w", e.Slot, io.ErrUnexpectedEOF))
	default:
		g.fail(fmt.Errorf("connection %d: %w", e.Slot, e.Err))
	}
}

func (g *generator) received(c *caller, data []byte) {
	var err error
	wanted := len(c.want)
	if c.tls != nil {
		c.want, err = c.tls.check(c.want, data)
	} else {
		c.want, err = wire.Check(c.want, data)
	}
	g.replied += wanted - len(c.want)
	if err == nil && len(c.want) == 0 && len(c.unsent[0]) > 0 {
		err = errors.New("the reply ended before its request")
	}
	if err != nil {
		g.fail(fmt.Errorf("connection %d: %w", c.socket.Slot, err))
	} else if wanted > 0 && len(c.want) == 0 {
		g.answered(c)
	}
}

func (g *generator) answered(c *caller) {
	if c.turn == 1 {
		g.unanswered--
	}
	if c.socket.Slot == 0 || !g.Beside() {
		g.latencies.Record(g.now - c.began)
	}
	if g.Kind == workload.Churn {
		g.backend.Cancel(backend.Receive, c.socket)
	} else {
		g.next(c)
	}
}

func (g *generator) reconnect(c *caller) {
	fd, err := system.Connect(g.server)
	if err != nil {
		g.fail(err)
		return
	}
	g.backend.Release(c.socket)
	c.socket.FD = fd
	g.backend.Start(backend.Receive, c.socket)
	g.begin(c, g.now)
}
