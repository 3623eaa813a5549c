//go:build linux

package main

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func gnetContestant() contestant.Contestant {
	return contestant.Contestant{Name: "gnet", Kinds: contestant.Serving(startGnet,
		workload.Echo, workload.UnixEcho, workload.UDPEcho, workload.Churn, workload.Flood, workload.Idle, workload.Stream, workload.Framed,
		workload.Workers, workload.Broadcast, workload.BesideWorker, workload.BesideNet, workload.Execute, workload.Submit, workload.Call,
		workload.Gateway, workload.GatewaySleep, workload.DownloadPlain, workload.Busy, workload.TimerBurst)}
}

type gnetServer struct {
	gnet.BuiltinEventEngine
	service contestant.Service[gnet.Conn]
	booted  chan gnet.Engine
	loops   chan gnet.EventLoop // those of the first connections
}

func (s *gnetServer) OnBoot(engine gnet.Engine) gnet.Action {
	s.booted <- engine
	return gnet.None
}

func (s *gnetServer) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	select {
	case s.loops <- c.EventLoop():
	default:
	}
	return nil, gnet.None
}

func (s *gnetServer) OnTraffic(c gnet.Conn) gnet.Action {
	input, err := c.Peek(-1)
	if err != nil {
		return gnet.Close
	}
	// Discard takes zero to mean everything.
	if consumed := s.service(c, input); consumed > 0 {
		_, _ = c.Discard(consumed)
	}
	return gnet.None
}

// quiet keeps gnet from logging each reset.
type quiet struct{ logging.Logger }

func (quiet) Debugf(string, ...any) {}
func (quiet) Infof(string, ...any)  {}
func (quiet) Warnf(string, ...any)  {}
func (quiet) Errorf(string, ...any) {}

func startGnet(job workload.Job) (contestant.Subject, error) {
	reply := func(c gnet.Conn, p []byte) { _, _ = c.Write(p) }
	post := func(c gnet.Conn, p []byte) { _ = c.AsyncWrite(p, nil) }
	s := &gnetServer{service: contestant.NewService(job, reply, post), booted: make(chan gnet.Engine), loops: make(chan gnet.EventLoop, job.Loops)}
	network, listenAddress := job.ListenAddr()
	size := max(job.BufferSize(), 64<<10) // no less than the default
	go func() {
		contestant.Must(gnet.Run(s, network+"://"+listenAddress, gnet.WithNumEventLoop(job.Loops), gnet.WithTCPNoDelay(gnet.TCPNoDelay),
			gnet.WithReadBufferCap(size), gnet.WithWriteBufferCap(size), gnet.WithLogger(quiet{logging.GetDefaultLogger()})))
	}()
	address, err := gnetAddress(<-s.booted, network)
	if err != nil {
		return contestant.Subject{}, err
	}
	subject := contestant.ListeningAt(address)
	if !job.Kind.HasTasks() && job.Conns > 0 {
		return subject, nil
	}
	// Only a connection leads to its loop, and the loops take connections in turn.
	var runners []contestant.Runner
	for range job.Loops {
		conn, err := net.Dial(network, address.String())
		if err != nil {
			return subject, err
		}
		execute := gnetExecutor(<-s.loops)
		// gnet has no timers of its own.
		runners = append(runners, contestant.Runner{Execute: execute, Schedule: func(delay time.Duration, task func()) {
			time.AfterFunc(delay, func() { execute(task) })
		}})
		_ = conn.Close()
	}
	if !job.Kind.HasTasks() {
		return contestant.TimeTasks(job.Params, runners[0].Execute), nil
	}
	subject.Measure = contestant.StartTasks(job, runners)
	return subject, nil
}

func gnetAddress(engine gnet.Engine, network string) (net.Addr, error) {
	fd, err := engine.Dup()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "listener")
	defer func() { _ = file.Close() }()
	if network == "udp" {
		conn, err := net.FilePacketConn(file)
		if err != nil {
			return nil, err
		}
		return conn.LocalAddr(), conn.Close()
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.Addr(), listener.Close()
}

// A gnetTask becomes a gnet.Runnable without an allocation.
type gnetTask func()

func (t gnetTask) Run(context.Context) error {
	t()
	return nil
}

// gnetExecutor returns what queues a task on l. Inlining it would keep the compiler from
// inlining the calls within its result.
//
//go:noinline
func gnetExecutor(l gnet.EventLoop) func(func()) {
	return func(task func()) { contestant.Must(l.Execute(context.Background(), gnetTask(task))) }
}
