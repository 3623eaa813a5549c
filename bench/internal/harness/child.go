package harness

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/fairloop/fairloop/bench/internal/client"
	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// childArg, followed by a Job in JSON, makes the command one of the harness's children.
const childArg = "child"

func (s Suite) runChild(encoded string, stdin io.Reader, stdout io.Writer) error {
	var job workload.Job
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	out := json.NewEncoder(stdout)
	if job.Contestant != "" {
		return s.runSubject(job, stdin, out)
	}
	load := s.Clients[job.Kind]
	if load == nil {
		load = client.For(job.Params)
	}
	// If this write fails, so does the next.
	sample, err := load(job, func() { _ = out.Encode(workload.Endpoint{}) })
	if err != nil {
		return err
	}
	return out.Encode(sample)
}

func (s Suite) runSubject(job workload.Job, stdin io.Reader, out *json.Encoder) (err error) {
	all := append(slices.Clip(s.Contestants), upstream, downloader)
	i := slices.IndexFunc(all, func(c contestant.Contestant) bool { return c.Name == job.Contestant })
	if i < 0 || all[i].Kinds[job.Kind] == nil {
		return fmt.Errorf("%s does not take part in %s", job.Contestant, job.Kind)
	}
	if job.Memory {
		go keepCollecting(job.Duration / 3)
	}
	subject, err := all[i].Kinds[job.Kind](job)
	if err != nil {
		return err
	}
	if job.Kind == workload.BesideNet {
		side, err := contestant.ServeNet(job)
		if err != nil {
			return err
		}
		subject.SideAddr = side.Addr
	}
	if job.Profile != "" {
		file, createErr := os.Create(job.Profile)
		if createErr != nil {
			return createErr
		}
		defer func() {
			pprof.StopCPUProfile()
			err = errors.Join(err, file.Close())
		}()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
	}
	subject.PID, subject.Measures = cmp.Or(subject.PID, os.Getpid()), subject.Measure != nil
	if err := out.Encode(subject.Endpoint); err != nil {
		return err
	}
	for requests := bufio.NewScanner(stdin); requests.Scan() && subject.Measures; {
		d, err := time.ParseDuration(requests.Text() + "ns")
		if err != nil {
			return err
		}
		sample, err := subject.Measure(d)
		if err == nil {
			err = out.Encode(sample)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepCollecting does at once what the runtime would in some idle minutes, so that
// resident memory shows what connections hold, and not the garbage of opening them.
func keepCollecting(interval time.Duration) {
	for {
		time.Sleep(max(interval, 10*time.Millisecond))
		debug.FreeOSMemory()
	}
}
