package client

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A burster is a UDP socket that sends a burst in one call, and may receive it in one,
// as a QUIC stack does.
type burster struct {
	fd    int
	want  []byte
	began time.Duration
	turn  int
}

func newBurster(job workload.Job) (*burster, error) {
	conn, err := wire.Dial(job.Server.Addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	fd, err := system.Duplicate(conn.(syscall.Conn))
	if err != nil {
		return nil, err
	}
	return &burster{fd: int(fd)}, os.NewSyscallError("setsockopt", errors.Join(
		unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, job.Size),
		unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_GRO, 1)))
}

// step sends the next burst if the last has come back, and returns how many bytes it
// could then read without waiting.
func (b *burster) step(script []exchange, buffer []byte, latencies metric.Latencies) (int, error) {
	if len(b.want) == 0 {
		e := script[b.turn%len(script)]
		b.want, b.began, b.turn = e.reply, metric.Clock(), b.turn+1
		if _, err := unix.Write(b.fd, e.request); err != nil {
			return 0, os.NewSyscallError("write", err)
		}
	}
	n, err := unix.Read(b.fd, buffer)
	if errors.Is(err, unix.EAGAIN) {
		return 0, nil
	} else if err != nil {
		return 0, os.NewSyscallError("read", err)
	}
	if b.want, err = wire.Check(b.want, buffer[:n]); len(b.want) == 0 {
		latencies.Record(metric.Clock() - b.began)
	}
	return n, err
}

func echoBursts(job workload.Job, begun func()) (metric.Sample, error) {
	bursters := make([]*burster, job.Conns)
	for i := range bursters {
		var err error
		if bursters[i], err = newBurster(job); err != nil {
			return nil, err
		}
	}
	script, buffer, latencies := newScript(job.Params), make([]byte, 64*metric.KiB), metric.NewLatencies()
	run := func(d time.Duration) (received int, err error) {
		for end := metric.Clock() + d; metric.Clock() < end; {
			for _, b := range bursters {
				n, err := b.step(script, buffer, latencies)
				if received += n; err != nil {
					return received, err
				}
			}
		}
		return received, nil
	}
	if _, err := run(job.WarmUp); err != nil {
		return nil, err
	}
	begun()
	latencies.Reset()
	start, cpu := metric.Clock(), system.CPUTime(job.Server.PID)
	received, err := run(job.Duration)
	sample := latencies.Sample()
	sample.AddRate(received/job.Size, metric.Clock()-start, system.CPUTime(job.Server.PID)-cpu)
	return sample, err
}
