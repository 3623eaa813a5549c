// Package metrics exports the counters of loops and servers to Prometheus.
//
// It is a package of its own so that only programs that import it link
// client_golang.
package metrics

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// NewCollector returns a collector for loops, labelled by name, and servers,
// labelled by address. For servers alone, loops is nil. A scrape reads counters and
// queues no task, so it works while a loop is stuck or after it has ended. The
// collector is goroutine-safe.
func NewCollector(loops loop.Set, servers ...*transport.Server) prometheus.Collector {
	var all collectors
	if loops != nil {
		names := labels{}
		for _, l := range loops.Loops() {
			window := new(ratioWindow)
			all = append(all, newSource("loop", names.unique(l.Name()), loopSeries, func() loopReading {
				stats, achieved := window.read(l)
				return loopReading{Stats: stats, configured: l.IORatio(), achieved: achieved}
			}))
		}
	}
	addresses := labels{}
	for _, s := range servers {
		address := s.Addr().Network() + "://" + s.Addr().String()
		all = append(all, newSource("server", addresses.unique(address), serverSeries, s.Stats))
	}
	return all
}

// labels is the set of values in use. Loops can share a name and servers a port,
// but a duplicate would fail the whole scrape, as would invalid UTF-8.
type labels map[string]bool

func (taken labels) unique(value string) string {
	value = strings.ToValidUTF8(value, "\uFFFD")
	label := value
	for n := 2; taken[label]; n++ {
		label = fmt.Sprintf("%s#%d", value, n)
	}
	taken[label] = true
	return label
}

type collectors []prometheus.Collector

func (all collectors) Describe(out chan<- *prometheus.Desc) {
	for _, c := range all {
		c.Describe(out)
	}
}

func (all collectors) Collect(out chan<- prometheus.Metric) {
	for _, c := range all {
		c.Collect(out)
	}
}

// A source is one loop or server. Its label is constant, so that the collectors of
// several groups can share a registry.
type source[R any] struct {
	series []series[R]
	descs  []*prometheus.Desc
	read   func() R
}

func newSource[R any](kind, label string, series []series[R], read func() R) *source[R] {
	s := &source[R]{series: series, read: read}
	for _, one := range series {
		name := prometheus.BuildFQName("fairloop", kind, one.name)
		s.descs = append(s.descs, prometheus.NewDesc(name, one.help, nil, prometheus.Labels{kind: label}))
	}
	return s
}

func (s *source[R]) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range s.descs {
		out <- desc
	}
}

func (s *source[R]) Collect(out chan<- prometheus.Metric) {
	reading := s.read()
	for i, one := range s.series {
		out <- prometheus.MustNewConstMetric(s.descs[i], one.kind, one.value(reading))
	}
}
