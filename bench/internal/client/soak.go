package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// The totals of a soak.
const (
	SoakSessions   metric.Metric = "sessions"
	SoakSecure     metric.Metric = "secure"
	SoakResets     metric.Metric = "resets"
	SoakSlow       metric.Metric = "slow"
	SoakBroadcasts metric.Metric = "broadcasts"
	SoakBytes      metric.Metric = "bytes"
)

const (
	// slowBurst is more than the kernel buffers, so the server has to hold back.
	slowBurst = 8 * metric.MiB
	// slowest is the least that a peer reads in a second without being cut off.
	slowest = 4 * metric.KiB
	// roles is how many connections it takes to have each part that one can play.
	roles = 500
)

// A soaker keeps up many sessions of random lengths, sizes and endings.
type soaker struct {
	workload.Job
	data                                              []byte
	sessions, secure, resets, slow, broadcasts, bytes atomic.Int64
}

// A talk is the body of a session.
type talk func(context.Context, *session) error

func soakClient(job workload.Job, begun func()) (metric.Sample, error) {
	s := &soaker{Job: job, data: wire.Payload(2 * slowBurst)}
	failed, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	ctx, cancel := context.WithTimeout(failed, job.Duration)
	defer cancel()
	begun()
	var group sync.WaitGroup
	for i := range job.Conns {
		// Each role is played in pairs: once in the clear, and once under TLS.
		name, talk := s.role(i / 2 % roles)
		kind, address := workload.Echo, job.Server.Addr
		if i%2 == 1 {
			name, kind, address = name+" under TLS", workload.TLSEcho, job.Server.SideAddr
		}
		group.Go(func() {
			for s.think(ctx); ctx.Err() == nil; {
				if err := s.session(ctx, kind, address, talk); err != nil {
					fail(fmt.Errorf("connection %d, %s: %w", i, name, err))
				}
			}
		})
	}
	group.Wait()
	return metric.Sample{
		SoakSessions: float64(s.sessions.Load()), SoakSecure: float64(s.secure.Load()), SoakResets: float64(s.resets.Load()),
		SoakSlow: float64(s.slow.Load()), SoakBroadcasts: float64(s.broadcasts.Load()), SoakBytes: float64(s.bytes.Load()),
	}, context.Cause(failed)
}

func (s *soaker) role(n int) (string, talk) {
	switch {
	case n == 1:
		return "a slow reader", s.readAt(1024 * slowest)
	case n == 2:
		return "the slowest reader", s.readAt(slowest)
	case n == 3:
		return "the slowest listener", s.listen(math.MaxInt, time.Second*wire.BulletinSize/slowest)
	case n%10 == 4:
		return "a listener", s.listen(200, 0)
	default:
		return "an echo", s.chat
	}
}

// think spaces out messages, so that their rate is the same for any number of
// connections, and closed ports are free again in time.
func (s *soaker) think(ctx context.Context) {
	sleep(ctx, rand.N(2*time.Second*time.Duration(s.Conns)/time.Duration(s.Rate)+1))
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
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

func (s *soaker) session(ctx context.Context, kind workload.Kind, address string, talk talk) error {
	conn, err := open(kind, address)
	if err != nil {
		return err
	}
	defer conn.raw.Close()
	if s.sessions.Add(1); kind.Secure() {
		s.secure.Add(1)
	}
	return talk(ctx, conn)
}

// end resets the connection, or else closes it and checks what still comes.
func (s *soaker) end(conn *session, checkRest func(io.Reader) error) error {
	conn.renew()
	if rand.N(2) == 0 {
		s.resets.Add(1)
		_, err := conn.Write(s.message()) // the reset meets a reply on its way
		return err
	}
	if err := conn.ReadWriter.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	return checkRest(conn)
}

func nothingMore(r io.Reader) error {
	rest, err := io.ReadAll(r)
	_, wrong := wire.Check(nil, rest)
	return errors.Join(err, wrong)
}

// renew ignores an error, since the next call would fail too.
func (s *session) renew() { _ = s.raw.SetDeadline(time.Now().Add(wire.SetUpTimeout)) }

func (s *soaker) chat(ctx context.Context, conn *session) error {
	for n := 1 + rand.N(40); n > 0 && ctx.Err() == nil; n-- {
		message := s.message()
		conn.renew()
		if err := wire.EchoOnce(conn, message); err != nil {
			return err
		}
		s.bytes.Add(int64(len(message)))
		s.think(ctx)
	}
	return s.end(conn, nothingMore)
}

// readAt sends a burst and reads its echo at a rate in bytes a second, until the
// soak's time is over. The rest it reads at once, to see that none was lost.
func (s *soaker) readAt(rate int) talk {
	const steps = 16 // in a second
	return func(ctx context.Context, conn *session) error {
		s.slow.Add(1)
		burst, written := s.slice(slowBurst), make(chan error, 1)
		go func() {
			_, err := conn.Write(burst)
			written <- err
		}()
		due := time.Now()
		for chunk := range slices.Chunk(burst, rate/steps) {
			// A schedule keeps the rate up on a loaded machine.
			if due = due.Add(time.Second / steps); ctx.Err() == nil {
				sleep(ctx, time.Until(due))
			}
			conn.renew()
			if err := wire.Expect(conn, chunk); err != nil {
				return err
			}
			s.bytes.Add(int64(len(chunk)))
		}
		if err := <-written; err != nil {
			return err
		}
		return s.end(conn, nothingMore)
	}
}

// listen joins the audience for up to most bulletins, and reads one in each gap.
// None may be missing, whenever it joined.
func (s *soaker) listen(most int, gap time.Duration) talk {
	return func(ctx context.Context, conn *session) error {
		if gap > 0 {
			s.slow.Add(1)
		}
		if _, err := conn.Write([]byte{wire.Join}); err != nil {
			return err
		}
		got, next := make([]byte, wire.BulletinSize), uint64(0)
		readOne := func(r io.Reader) error {
			conn.renew()
			if _, err := io.ReadFull(r, got); err != nil {
				return err
			}
			next = cmp.Or(next, wire.BulletinNumber(got))
			_, err := wire.Check(wire.Bulletin(next), got)
			next++
			s.broadcasts.Add(1)
			s.bytes.Add(wire.BulletinSize)
			return err
		}
		for n, due := most/2+rand.N(most/2), time.Now(); n > 0 && ctx.Err() == nil; n-- {
			if err := readOne(conn); err != nil {
				return err
			}
			due = due.Add(gap)
			sleep(ctx, time.Until(due))
		}
		return s.end(conn, func(r io.Reader) (err error) {
			for err == nil {
				err = readOne(r)
			}
			if errors.Is(err, io.EOF) { // and not within a bulletin
				return nil
			}
			return err
		})
	}
}
