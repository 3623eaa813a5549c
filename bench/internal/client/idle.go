package client

import (
	"net/http"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// settling outlasts the timers that a server sets when it last has work.
const settling = 300 * time.Millisecond

// idleConns are connections that have had one exchange.
type idleConns []*session

func (conns *idleConns) grow(job workload.Job, n int) error {
	first := newScript(job.Params)[0]
	for range n {
		s, err := open(job.Kind, job.Server.Addr)
		if err != nil {
			return err
		}
		*conns = append(*conns, s)
		if job.Kind == workload.HTTP { // whose head differs from server to server
			_, err = s.ask(first.request, http.StatusOK)
		} else {
			err = s.exchange(first)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (conns *idleConns) close() {
	for _, s := range *conns {
		s.raw.Close()
	}
}

func measureIdle(job workload.Job, begun func()) (metric.Sample, error) {
	var conns idleConns
	defer conns.close()
	if err := conns.grow(job, job.Conns); err != nil {
		return nil, err
	}
	time.Sleep(max(job.WarmUp, settling))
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
			time.Sleep(job.Duration) // for the server to collect its garbage
			resident[i], err = system.ResidentBytes(job.Server.PID)
		}
		if err != nil {
			return nil, err
		}
	}
	return metric.Sample{metric.BytesPerConn: float64(resident[1]-resident[0]) / float64(job.Conns-first)}, nil
}
