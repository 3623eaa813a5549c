// Package client loads a server, checks its replies and times them.
package client

import (
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/internal/sys"
)

// A Client loads the job's server for the job's duration, in a process of its own
// that then ends. It calls begun once it starts to measure.
type Client func(job workload.Job, begun func()) (metric.Sample, error)

// For returns the client that drives a workload.
func For(p workload.Params) Client {
	switch p.Kind {
	case workload.Idle:
		return measureIdle
	case workload.Memory:
		return measureMemory
	case workload.Soak:
		return soakClient
	default:
		return generateLoad
	}
}

func generateLoad(job workload.Job, begun func()) (metric.Sample, error) {
	g, err := newGenerator(job.Params)
	if err != nil {
		return nil, err
	}
	for i := range job.Conns {
		if err := g.dial(job.Server, i == 0); err != nil {
			return nil, fmt.Errorf("connection %d: %w", i, err)
		}
	}
	if err := g.warmUp(job.WarmUp); err != nil {
		return nil, err
	}
	begun()
	return g.measure(job.Duration, job.Server.PID)
}

func (g *generator) dial(server workload.Endpoint, first bool) error {
	address, greeting := server.Addr, byte(wire.Join)
	if first {
		greeting = wire.JoinFirst
		if g.Kind == workload.BesideNet {
			address = server.SideAddr
		}
	}
	conn, err := wire.Dial(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	var session *tlsClient
	switch g.Kind {
	case workload.TLSEcho:
		session, err = newTLSClient(conn)
	case workload.Broadcast:
		err = wire.EchoOnce(conn, []byte{greeting})
	case workload.Churn:
		g.server, err = netip.ParseAddrPort(conn.RemoteAddr().String())
	}
	if err != nil {
		return err
	}
	fd, err := sys.Duplicate(conn.(syscall.Conn))
	if err == nil {
		g.add(fd, session)
	}
	return err
}

// idleConns are connections that have had one echo.
type idleConns []net.Conn

func (conns *idleConns) grow(job workload.Job, n int) error {
	message := wire.Payload(job.Size)
	for range n {
		conn, err := wire.Dial(job.Server.Addr)
		if err != nil {
			return err
		}
		*conns = append(*conns, conn)
		if err := wire.EchoOnce(conn, message); err != nil {
			return err
		}
	}
	time.Sleep(job.WarmUp)
	return nil
}

func (conns *idleConns) close() {
	for _, conn := range *conns {
		conn.Close()
	}
}

func measureIdle(job workload.Job, begun func()) (metric.Sample, error) {
	var conns idleConns
	defer conns.close()
	if err := conns.grow(job, job.Conns); err != nil {
		return nil, err
	}
	begun()
	start, cpu := metric.Clock(), system.CPUTime(job.Server.PID)
	time.Sleep(job.Duration)
	return metric.Sample{metric.CPUPercent: metric.Percent(system.CPUTime(job.Server.PID)-cpu, metric.Clock()-start)}, nil
}

// measureMemory leaves out the first connections, which also pay for buffers
// that all of them share.
func measureMemory(job workload.Job, begun func()) (metric.Sample, error) {
	var conns idleConns
	defer conns.close()
	begun()
	first := job.Conns / 5
	var resident [2]int
	for i, n := range []int{first, job.Conns - first} {
		err := conns.grow(job, n)
		if err == nil {
			resident[i], err = system.ResidentBytes(job.Server.PID)
		}
		if err != nil {
			return nil, err
		}
	}
	return metric.Sample{metric.BytesPerConn: float64(resident[1]-resident[0]) / float64(job.Conns-first)}, nil
}
