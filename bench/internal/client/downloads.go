package client

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// StartDownloads keeps the job's downloads going until the process ends, and returns a
// function that measures their rate.
//
// The bytes are neither copied nor decrypted. A client that did so would be slower than
// the server, whose I/O would then have no backlog for its tasks to compete with.
func StartDownloads(job workload.Job) (func(time.Duration) (metric.Sample, error), error) {
	var (
		received atomic.Int64
		opened   = make(chan error, job.Downloads)
		failed   = make(chan error, job.Downloads)
		begin    = make(chan struct{})
		scratch  = make([]byte, metric.MiB)
	)
	defer close(begin) // not before, or the first would hold up the others' handshakes
	for range job.Downloads {
		go func() {
			s, err := open(job.Kind, job.Server.Addr)
			if opened <- err; err == nil {
				<-begin
				failed <- s.download(job.DownloadSize(), scratch, &received)
			}
		}()
	}
	for range job.Downloads {
		if err := <-opened; err != nil {
			return nil, err
		}
	}
	return func(d time.Duration) (metric.Sample, error) {
		start, before := metric.Clock(), received.Load()
		select {
		case err := <-failed:
			return nil, err
		case <-time.After(d):
			mebibytes := float64(received.Load()-before) / metric.MiB
			return metric.Sample{metric.Downloaded: mebibytes / (metric.Clock() - start).Seconds()}, nil
		}
	}, nil
}

// download asks again whenever a download's worth has arrived. Under TLS that is a
// little before its end, since the records' own bytes count.
func (s *session) download(size int, scratch []byte, received *atomic.Int64) error {
	if err := s.raw.SetDeadline(time.Time{}); err != nil {
		return err
	}
	for owed := 0; ; {
		if owed <= 0 {
			if _, err := s.Write([]byte{wire.Download}); err != nil {
				return err
			}
			owed = size
		}
		n, err := system.Discard(s.raw.(*net.TCPConn), scratch)
		if err != nil {
			return err
		}
		owed -= n
		received.Add(int64(n))
	}
}
