package contestant

import (
	"context"
	"errors"
	"hash/maphash"
	"net/netip"
	"os"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

// Fairloop is this library on one backend, with its default settings.
func Fairloop(kind backend.Kind) Contestant {
	kinds := map[workload.Kind]Start{}
	add := func(start func(workload.Job, *loop.Group) (Subject, error), served ...workload.Kind) {
		for _, k := range served {
			kinds[k] = func(job workload.Job) (Subject, error) {
				group, err := loop.NewGroup(loop.GroupConfig{Config: loop.Config{Backend: kind, IORatio: job.IORatio}, Loops: job.Loops})
				if err != nil {
					return Subject{}, err
				}
				return start(job, group)
			}
		}
	}
	add(serveStreams, workload.Echo, workload.UnixEcho, workload.TLSEcho, workload.Churn, workload.Idle, workload.Memory, workload.Stream, workload.Framed, workload.Workers, workload.Broadcast, workload.BesideWorker, workload.BesideNet, workload.File, workload.Soak)
	add(serveFlood, workload.Flood)
	add(serveAdapter, workload.HTTP)
	add(servePackets, workload.UDPEcho)
	add(dialLoops, workload.Dial)
	add(runTasks, workload.Execute, workload.Submit, workload.Call)
	add(runTimers, workload.Timers, workload.TimerReset, workload.TimerLate)
	return Contestant{Name: kind.String(), Ours: true, Kinds: kinds}
}

// TryBackend says why the named backend cannot run here.
func TryBackend(ctx context.Context, name string) error {
	var config loop.Config
	if err := config.Backend.UnmarshalText([]byte(name)); err != nil {
		return err
	}
	l, err := loop.New(config)
	if err != nil {
		return err
	}
	return l.Shutdown(ctx)
}

type serviceHandler struct {
	transport.BaseHandler
	service Service[*transport.Conn]
}

func (h *serviceHandler) OnData(c *transport.Conn, data []byte) int { return h.service(c, data) }

// write ignores the error: the connection has closed, and its client will notice.
func write(c *transport.Conn, p []byte) { _, _ = c.Write(p) }

func serveStreams(job workload.Job, group *loop.Group) (subject Subject, err error) {
	var config transport.Config
	plain := &serviceHandler{service: NewService(job.Params, write, write)}
	handler := transport.Handler(plain)
	switch job.Kind {
	case workload.Framed:
		framing := codec.LengthField{MaxFrame: job.Size}
		handler = codec.NewHandler(framing, codec.HandlerFunc(func(c *transport.Conn, frame []byte) { _ = codec.Write(c, framing, frame) }))
	case workload.TLSEcho:
		config.TLS, err = wire.TLSConfig()
	case workload.File:
		plain.service, err = fileService(job)
	case workload.Soak:
		plain.service = soakService()
	}
	if err != nil {
		return subject, err
	}
	server, err := transport.Listen(group, job.ListenURL(), handler, config)
	if err != nil {
		return subject, err
	}
	return ListeningAt(server.Addr()), nil
}

func serveAdapter(job workload.Job, group *loop.Group) (Subject, error) {
	listener, err := netconn.Listen(group, job.ListenURL(), netconn.Config{})
	if err != nil {
		return Subject{}, err
	}
	return serveHTTP(job, listener), nil
}

func fileService(job workload.Job) (Service[*transport.Conn], error) {
	path, err := job.WriteFile()
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	return eachMessage(1, func(c *transport.Conn, _ []byte) { _ = c.SendFile(file, 0, int64(job.Size)) }), err
}

// soakService echoes from goroutines on half of the connections.
func soakService() Service[*transport.Conn] {
	seed, work := maphash.MakeSeed(), startWorkers(write)
	return func(c *transport.Conn, input []byte) int {
		if maphash.Comparable(seed, c)%2 == 0 {
			work(c, input)
		} else {
			write(c, input)
		}
		return len(input)
	}
}

// Inlining this would keep the compiler from inlining the calls within its result.
//
//go:noinline
func executor(l *loop.Loop) func(func()) {
	return func(task func()) { Must(l.Execute(task)) }
}

func serveFlood(job workload.Job, group *loop.Group) (Subject, error) {
	subject, err := serveStreams(job, group)
	if err != nil {
		return subject, err
	}
	var executors []func(func())
	for _, l := range group.Loops() {
		executors = append(executors, executor(l))
	}
	measure, first := StartFlood(job.Interval, executors...), group.Loops()[0]
	subject.Measure = func(d time.Duration) (metric.Sample, error) {
		before := first.Stats()
		sample, err := measure(d)
		sample[metric.IOShare] = first.Stats().AchievedRatio(before)
		return sample, err
	}
	return subject, nil
}

func servePackets(job workload.Job, group *loop.Group) (Subject, error) {
	echo := transport.PacketHandlerFunc(func(c *transport.PacketConn, data []byte, from netip.AddrPort) {
		_ = c.WriteTo(data, from) // as if the network had lost it
	})
	server, err := transport.ListenPacket(group, job.ListenURL(), echo, transport.PacketConfig{})
	if err != nil {
		return Subject{}, err
	}
	return ListeningAt(server.Addr()), nil
}

// A dialer makes one connection after another, each for one echo.
type dialer struct {
	transport.BaseHandler
	loop    *loop.Loop
	address string
	message []byte
	left    int
	err     error // nil once this connection has had its echo
	done    func(error)
}

var errNoEcho = errors.New("closed before the echo")

func dialLoops(job workload.Job, group *loop.Group) (Subject, error) {
	message := wire.Payload(job.Size)
	return timeDials(job.Conns, func(done func(error)) {
		d := &dialer{loop: group.Next(), address: job.Server.Addr, message: message, left: dialsEach, done: done}
		d.dial()
	}), nil
}

func (d *dialer) dial() {
	d.err = errNoEcho
	dialled := func(_ *transport.Conn, err error) {
		if err != nil {
			d.done(err)
		}
	}
	dialled(nil, transport.Dial(context.Background(), d.loop, d.address, d, transport.DialConfig{}, dialled))
}

func (d *dialer) OnOpen(c *transport.Conn) { write(c, d.message) }

func (d *dialer) OnData(c *transport.Conn, data []byte) int {
	if len(data) < len(d.message) {
		return 0
	}
	_, d.err = wire.Check(d.message, data)
	c.Abort()
	return len(data)
}

func (d *dialer) OnClose(*transport.Conn, error) {
	if d.left--; d.left == 0 || d.err != nil {
		d.done(d.err)
	} else {
		d.dial()
	}
}

func runTasks(job workload.Job, group *loop.Group) (Subject, error) {
	l := group.Next()
	if job.OwnCall {
		answer := func() (int, error) { return 1, nil }
		return timeCalls(func() {
			_, err := loop.Call(context.Background(), l, answer)
			Must(err)
		}), nil
	}
	return TimeTasks(job.Params, executor(l)), nil
}

func runTimers(job workload.Job, group *loop.Group) (Subject, error) {
	l := group.Next()
	onLoop := func(batch func()) error {
		_, err := loop.Call(context.Background(), l, func() (struct{}, error) {
			batch()
			return struct{}{}, nil
		})
		return err
	}
	switch job.Kind {
	case workload.TimerLate:
		return timeLateness(job.Interval, func(task func()) error {
			_, err := l.Schedule(job.Interval, task)
			return err
		}), nil
	case workload.TimerReset:
		timeouts := make([]*loop.Timeout, job.Timers)
		return timeTimers(job.Timers, onLoop, func(i int, delay time.Duration) {
			if timeouts[i] == nil {
				timeouts[i] = l.NewTimeout(func() {})
			}
			timeouts[i].Reset(delay)
		})
	default:
		timers := make([]*loop.Timer, job.Timers)
		return timeTimers(job.Timers, onLoop, func(i int, delay time.Duration) {
			if timers[i] != nil {
				timers[i].Cancel()
			}
			var err error
			timers[i], err = l.Schedule(delay, func() {})
			Must(err)
		})
	}
}
