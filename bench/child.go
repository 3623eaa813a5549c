package bench

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"slices"
	"time"
)

// childArg, followed by a Job in JSON, makes the command one of the harness's children.
const childArg = "child"

// A Contestant is a library under test.
type Contestant struct {
	Name string
	// Ours is set for fairloop, and not for the peers that it is compared with.
	Ours bool
	// Kinds has an entry for each kind of workload that it takes part in.
	Kinds map[Kind]Start
	// Command, if set, gives a program to run in place of a Start. It prints an
	// Endpoint as a line of JSON, and answers each line of input, a number of
	// nanoseconds to measure for, with a Sample.
	Command func(Job) []string
	// WarmUp is how long a new process is loaded before its first turn.
	WarmUp time.Duration
}

func (c Contestant) takesPart(kind Kind) bool {
	_, ok := c.Kinds[kind]
	return ok
}

// A Start readies a contestant in a new process. Nothing is shut down: the
// process ends instead.
type Start func(Job) (Subject, error)

// A Subject is a started contestant.
type Subject struct {
	Endpoint
	// Measure, if set, takes the contestant's own figures for about d.
	Measure func(d time.Duration) (Sample, error)
}

// An Endpoint tells the harness about a started contestant.
type Endpoint struct {
	// Addr is "network://address", or empty if the contestant needs no client.
	Addr     string
	SideAddr string // the standard library's server in BesideNet
	PID      int    // the process that serves; by default the child itself
	Measures bool   // it gives samples of its own
}

// A Job is what a child process is asked to do.
type Job struct {
	Params
	Contestant string // empty for the client
	Server     Endpoint
	Duration   time.Duration
	WarmUp     time.Duration
	Dir        string // for sockets and files; the harness removes it
	Profile    string
}

func (s Suite) runChild(encoded string, stdin io.Reader, stdout io.Writer) error {
	var job Job
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	out := json.NewEncoder(stdout)
	if job.Contestant != "" {
		return s.runSubject(job, stdin, out)
	}
	client := Client(generateLoad)
	for _, table := range []map[Kind]Client{clients, s.Clients} {
		if special := table[job.Kind]; special != nil {
			client = special
		}
	}
	// If this write fails, so does the next.
	sample, err := client(job, func() { _ = out.Encode(Endpoint{}) })
	if err != nil {
		return err
	}
	return out.Encode(sample)
}

func (s Suite) runSubject(job Job, stdin io.Reader, out *json.Encoder) (err error) {
	i := slices.IndexFunc(s.Contestants, func(c Contestant) bool { return c.Name == job.Contestant })
	if i < 0 || s.Contestants[i].Kinds[job.Kind] == nil {
		return fmt.Errorf("%s does not take part in %s", job.Contestant, job.Kind)
	}
	subject, err := s.Contestants[i].Kinds[job.Kind](job)
	if err != nil {
		return err
	}
	if job.Kind == BesideNet {
		side, err := serveNet(job)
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
