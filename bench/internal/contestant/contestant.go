// Package contestant has the servers under test: the code that all of them share, and
// its binding to fairloop and to package net.
package contestant

import (
	"context"
	"net"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A Contestant is a library under test.
type Contestant struct {
	Name string
	// Ours is set for fairloop, and not for the peers that it is compared with.
	Ours bool
	// Version, if set, says what ran, for a peer that go.mod does not pin.
	Version func(context.Context) string
	// Kinds has an entry for each kind of workload that it takes part in.
	Kinds map[workload.Kind]Start
	// Command, if set, gives a program to run in place of a Start. It prints an
	// Endpoint as a line of JSON, and answers each line of input, a number of
	// nanoseconds to measure for, with a Sample.
	Command func(workload.Job) []string
	// WarmUp is how long a new process is loaded before its first turn.
	WarmUp time.Duration
}

// TakesPart reports whether it serves a kind of workload. It is goroutine-safe.
func (c Contestant) TakesPart(kind workload.Kind) bool {
	_, ok := c.Kinds[kind]
	return ok
}

// A Start readies a contestant in a new process. Nothing is shut down: the
// process ends instead.
type Start func(workload.Job) (Subject, error)

// A Subject is a started contestant.
type Subject struct {
	workload.Endpoint
	// Measure, if set, takes the contestant's own figures for about d.
	Measure func(d time.Duration) (metric.Sample, error)
}

// Serving returns a Contestant's Kinds that all have the same start.
func Serving(start Start, kinds ...workload.Kind) map[workload.Kind]Start {
	table := map[workload.Kind]Start{}
	for _, kind := range kinds {
		table[kind] = start
	}
	return table
}

// ListeningAt returns the subject that is a server at address.
func ListeningAt(address net.Addr) Subject {
	return Subject{Endpoint: workload.Endpoint{Addr: address.Network() + "://" + address.String()}}
}

// Must ends a contestant's process if a call that should not fail has failed.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}
