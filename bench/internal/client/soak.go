package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

const (
	// slowBurst is more than the kernel buffers, so the server has to hold back.
	slowBurst = 8 * metric.MiB
	slowChunk = 64 * metric.KiB
	// thinkPerConn spaces out messages, so that the total rate is the same for any
	// number of connections, and closed ports are free again in time.
	thinkPerConn = 200 * time.Microsecond
)

// A soaker keeps up many sessions of random lengths, sizes and endings.
type soaker struct {
	workload.Job
	data                          []byte
	sessions, resets, slow, bytes atomic.Int64
}

func soakClient(job workload.Job, begun func()) (metric.Sample, error) {
	s := &soaker{Job: job, data: wire.Payload(2 * slowBurst)}
	failed, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	ctx, cancel := context.WithTimeout(failed, job.Duration)
	defer cancel()
	begun()
	var group sync.WaitGroup
	for i := range job.Conns {
		talk := s.chat
		if i%1000 == 0 {
			talk = s.readSlowly
		}
		group.Go(func() {
			for s.think(ctx); ctx.Err() == nil; {
				if err := s.session(ctx, talk); err != nil {
					fail(fmt.Errorf("connection %d: %w", i, err))
				}
			}
		})
	}
	group.Wait()
	return metric.Sample{
		SoakSessions: float64(s.sessions.Load()), SoakResets: float64(s.resets.Load()),
		SoakSlow: float64(s.slow.Load()), SoakBytes: float64(s.bytes.Load()),
	}, context.Cause(failed)
}

func (s *soaker) think(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(rand.N(time.Duration(s.Conns) * thinkPerConn)):
	}
}

func (s *soaker) slice(size int) []byte { return s.data[rand.N(slowBurst):][:size] }

// message is mostly small, and now and then up to 128 KiB.
func (s *soaker) message() []byte {
	if rand.N(50) == 0 {
		return s.slice(1 + rand.N(128*metric.KiB))
	}
	return s.slice(1 + rand.N(metric.KiB))
}

func (s *soaker) session(ctx context.Context, talk func(context.Context, *net.TCPConn) error) error {
	dialled, err := wire.Dial(s.Server.Addr)
	if err != nil {
		return err
	}
	conn := dialled.(*net.TCPConn)
	defer conn.Close()
	s.sessions.Add(1)
	if err := talk(ctx, conn); err != nil {
		return err
	}
	if rand.N(2) == 0 {
		s.resets.Add(1)
		_, err := conn.Write(s.message()) // the reset meets a reply on its way
		return err
	}
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	rest, err := io.ReadAll(conn)
	_, wrong := wire.Check(nil, rest)
	return errors.Join(err, wrong)
}

func renew(conn net.Conn) { _ = conn.SetDeadline(time.Now().Add(wire.SetUpTimeout)) } // the next call would fail too

func (s *soaker) chat(ctx context.Context, conn *net.TCPConn) error {
	for n := 1 + rand.N(40); n > 0 && ctx.Err() == nil; n-- {
		message := s.message()
		if err := wire.EchoOnce(conn, message); err != nil {
			return err
		}
		s.bytes.Add(int64(len(message)))
		s.think(ctx)
		renew(conn)
	}
	return nil
}

func (s *soaker) readSlowly(ctx context.Context, conn *net.TCPConn) error {
	s.slow.Add(1)
	burst, written := s.slice(slowBurst), make(chan error, 1)
	go func() {
		_, err := conn.Write(burst)
		written <- err
	}()
	for at := 0; at < len(burst); at += slowChunk {
		if ctx.Err() == nil {
			time.Sleep(rand.N(20 * time.Millisecond))
		}
		renew(conn)
		if err := wire.Expect(conn, burst[at:][:slowChunk]); err != nil {
			return err
		}
		s.bytes.Add(slowChunk)
	}
	return <-written
}

// The totals of a soak.
const (
	SoakSessions metric.Metric = "sessions"
	SoakResets   metric.Metric = "resets"
	SoakSlow     metric.Metric = "slow"
	SoakBytes    metric.Metric = "bytes"
)
