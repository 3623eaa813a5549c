package contestant

import (
	"context"
	"net/netip"
	"os"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

// Fairloop is this library on one backend, with its default settings.
func Fairloop(kind backend.Kind) Contestant {
	kinds := map[workload.Kind]Start{}
	add := func(start func(workload.Job, *loop.Group) (Subject, error), served ...workload.Kind) {
		for _, k := range served {
			kinds[k] = func(job workload.Job) (Subject, error) {
				group, err := NewGroup(kind, job)
				if err != nil {
					return Subject{}, err
				}
				return start(job, group)
			}
		}
	}
	add(serveStreams, workload.Echo, workload.UnixEcho, workload.TLSEcho, workload.Churn, workload.Idle, workload.Stream, workload.Framed,
		workload.Workers, workload.BesideWorker, workload.BesideNet, workload.File, workload.StartTLSEcho, workload.ProxiedEcho,
		workload.Gateway, workload.GatewayAdapter, workload.GatewayPool, workload.GatewaySleep)
	add(serveWithTasks, workload.Flood, workload.DownloadPlain, workload.DownloadFile, workload.DownloadTLS, workload.Busy, workload.TimerBurst)
	add(serveGroup, workload.Broadcast)
	add(serveLockedRoom, workload.MapBroadcast)
	add(serveSoak, workload.Soak)
	add(serveProxy, workload.Proxy)
	add(serveWebSockets, workload.WebSockets...)
	add(serveAdapter, workload.HTTP)
	add(servePackets, workload.UDPEcho, workload.UDPBurst)
	add(dialLoops, workload.Dial)
	add(runTasks, workload.Execute, workload.Submit, workload.Call)
	add(runTimers, workload.Timers, workload.TimerReset, workload.TimerLate)
	return Contestant{Name: kind.String(), Ours: true, Kinds: kinds}
}

// NewGroup starts the job's loops.
func NewGroup(kind backend.Kind, job workload.Job) (*loop.Group, error) {
	config := loop.GroupConfig{Config: loop.Config{Backend: kind, IORatio: job.IORatio}}
	if !job.AllCores || job.Loops != job.Procs {
		config.Loops = job.Loops
	}
	return loop.NewGroup(config)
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

func writeShared(c *transport.Conn, p []byte) { _ = c.WriteShared(p) }

func serveStreams(job workload.Job, group *loop.Group) (subject Subject, err error) {
	var config transport.Config
	post := write
	if job.Downloads > 0 {
		post = writeShared
	}
	plain := &serviceHandler{service: NewService(job, write, post)}
	handler := transport.Handler(plain)
	switch job.Kind {
	case workload.Framed:
		framing := codec.LengthField{MaxFrame: job.Size}
		handler = codec.NewHandler(framing, codec.HandlerFunc(func(c *transport.Conn, frame []byte) { _ = codec.Write(c, framing, frame) }))
	case workload.TLSEcho, workload.DownloadTLS:
		config.TLS, err = wire.TLSConfig()
	case workload.GatewayAdapter:
		plain.service = gateway(job.Size, newUpstream(job, netconn.Dialer{Loops: group}.DialContext), write)
	case workload.GatewayPool:
		plain.service, err = pooledGateway(job)
	case workload.File, workload.DownloadFile:
		plain.service, err = fileService(job)
	case workload.ProxiedEcho:
		config.Preface, err = proxyproto.Trust("127.0.0.1")
	case workload.StartTLSEcho:
		handler, err = startTLS(plain)
	}
	if err != nil {
		return subject, err
	}
	return listen(job, group, handler, config)
}

func listen(job workload.Job, group *loop.Group, handler transport.Handler, config transport.Config) (Subject, error) {
	server, err := transport.Listen(group, job.ListenURL(), handler, config)
	if err != nil {
		return Subject{}, err
	}
	return ListeningAt(server.Addr()), nil
}

// startTLS agrees to a client's first byte, and leaves what follows the handshake to next.
func startTLS(next transport.Handler) (transport.Handler, error) {
	config, err := wire.TLSConfig()
	return transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		write(c, data[:1])
		_ = c.StartTLS(transport.TLSServer, config, func() { c.SetHandler(next) }) // it fails only on a closed connection
		return len(data)
	}), err
}

func fileService(job workload.Job) (Service[*transport.Conn], error) {
	size := job.DownloadSize()
	path, err := job.WriteFile(size)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	return downloads(write, func(c *transport.Conn) { _ = c.SendFile(file, 0, int64(size)) }), err
}

// executor returns what queues a task on l. Inlining it would keep the compiler from
// inlining the calls within its result.
//
//go:noinline
func executor(l *loop.Loop) func(func()) {
	return func(task func()) { Must(l.Execute(task)) }
}

func serveWithTasks(job workload.Job, group *loop.Group) (Subject, error) {
	subject, err := serveStreams(job, group)
	if err != nil {
		return subject, err
	}
	var runners []Runner
	for _, l := range group.Loops() {
		runners = append(runners, Runner{Execute: executor(l), Schedule: func(delay time.Duration, task func()) {
			_, err := l.Schedule(delay, task)
			Must(err)
		}})
	}
	subject.Measure = StartTasks(job, runners)
	return subject, nil
}

func servePackets(job workload.Job, group *loop.Group) (Subject, error) {
	type peer struct {
		conn *transport.PacketConn
		addr netip.AddrPort
	}
	send := func(to peer, p []byte) { _ = to.conn.WriteTo(p, to.addr) } // as if the network had lost it
	service := NewService(job, send, send)
	handler := func(c *transport.PacketConn, data []byte, from netip.AddrPort) { service(peer{c, from}, data) }
	server, err := transport.ListenPacket(group, job.ListenURL(), transport.PacketHandlerFunc(handler), transport.PacketConfig{})
	if err != nil {
		return Subject{}, err
	}
	return ListeningAt(server.Addr()), nil
}
