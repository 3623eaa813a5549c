package workload

import (
	"fmt"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

// Catalog returns every workload, in the order of the report.
func Catalog() []Workload {
	var (
		level    = []Target{{Ratio: 1}}
		small    = []Target{{Backend: "uring", Ratio: 1.3}, {Backend: "epoll", Ratio: 1.1}}
		large    = []Target{{Ratio: 1.1}, {Backend: "uring", Peer: "epoll", Ratio: 1}}
		execute  = []Target{{Ratio: 2}, {Metric: metric.AllocsPerOp, Max: 0.01}}
		frugal   = []Target{{Peer: "gnet", Ratio: 1 / 1.2}}
		onlyNet  = []string{"net"}
		onlyGnet = []string{"gnet"}
		// A bare channel does no I/O, so it is no peer for waking a loop.
		onlyLoops = []string{"gnet", "netty"}
		netGnet   = []string{"net", "gnet"}
	)
	ratio := func(r float64) []Target { return []Target{{Ratio: r}} }
	sockets := func(kind Kind, conns, size, depth int) Params {
		return Params{Kind: kind, Conns: conns, Size: size, Depth: depth}
	}
	inProcess := func(p Params) Params {
		p.Procs, p.Cores = 2, 2
		return p
	}
	rows := []Workload{
		{Name: "echo-1", Params: sockets(Echo, 1, 64, 1), Targets: ratio(2)},
		{Name: "echo-64", Params: sockets(Echo, 64, 64, 1), Targets: small},
		{Name: "echo-1000", Params: sockets(Echo, 1000, 512, 1), Targets: small},
		{Name: "echo-10000", Params: sockets(Echo, 10000, metric.KiB, 1), MinTurn: time.Second, Targets: small},
		{Name: "echo-16k", Params: sockets(Echo, 64, 16*metric.KiB, 1), Targets: large},
		{Name: "echo-1m", Params: sockets(Echo, 8, metric.MiB, 1), Targets: large},
		{Name: "stream", Params: sockets(Stream, 4, 4*metric.MiB, 1), Targets: append(large, Target{Metric: metric.CPUPerOp, Ratio: 1.1})},
		{
			Name: "flood", Params: Params{Kind: Flood, Conns: 64, Interval: 50 * time.Microsecond, IORatio: 50},
			Targets: []Target{{Ratio: 4}, {Metric: metric.P99, Ratio: 5}},
		},

		{Name: "execute-1", Params: inProcess(Params{Kind: Execute, Producers: 1}), Targets: execute},
		{Name: "execute-4", Params: inProcess(Params{Kind: Execute, Producers: 4}), Targets: execute},
		{Name: "submit-busy", Params: inProcess(Params{Kind: Submit, Interval: 10 * time.Microsecond}), Metric: metric.P50, Peers: onlyLoops, Targets: ratio(10)},
		{Name: "submit-asleep", Params: inProcess(Params{Kind: Submit, Interval: time.Millisecond}), Metric: metric.P50, Peers: onlyLoops, Targets: level},
		{Name: "call", Params: inProcess(Params{Kind: Call, OwnCall: true}), Peers: onlyLoops, Targets: level},
		{Name: "call-channel", Params: inProcess(Params{Kind: Call}), Peers: onlyLoops, Targets: level},
		{Name: "timers", Params: inProcess(Params{Kind: Timers, Timers: 1e6}), Targets: ratio(3)},
		{Name: "timer-reset", Params: inProcess(Params{Kind: TimerReset, Timers: 1e6}), Targets: ratio(10)},
		{Name: "timer-late", Params: inProcess(Params{Kind: TimerLate, Interval: 200 * time.Microsecond}), Metric: metric.P50, Targets: ratio(5)},

		{Name: "workers-64", Params: sockets(Workers, 64, 64, 16), Peers: netGnet, Targets: []Target{{Peer: "gnet", Ratio: 10}, {Peer: "net", Ratio: 1.2}}},
		{Name: "workers-1", Params: sockets(Workers, 1, 64, 1), Peers: netGnet, Targets: level},
		{Name: "broadcast", Params: sockets(Broadcast, 1000, 64, 16), Targets: ratio(2)},
		{Name: "udp-64", Params: sockets(UDPEcho, 64, 64, 1), Targets: ratio(1.3)},
		{Name: "udp-1400", Params: sockets(UDPEcho, 64, 1400, 1), Peers: onlyNet, Targets: level},
		{Name: "churn", Params: sockets(Churn, 64, 64, 1), Targets: ratio(1.2)},
		{Name: "memory", Params: sockets(Memory, 10000, 64, 1), Metric: metric.BytesPerConn, Targets: ratio(2)},

		{Name: "cpu-idle", Params: sockets(Idle, 64, 64, 1), Metric: metric.CPUPercent, Peers: onlyGnet, Targets: []Target{{Max: 0.05}}},
		{Name: "cpu-100", Params: Params{Kind: Echo, Conns: 1, Rate: 100}, Metric: metric.CPUPercent, Peers: onlyGnet, MinTurn: time.Second, Targets: frugal},
		{Name: "cpu-1000", Params: Params{Kind: Echo, Conns: 1, Rate: 1000}, Metric: metric.CPUPercent, Peers: onlyGnet, Targets: frugal},
		{Name: "paced", Params: Params{Kind: Echo, Conns: 64, Rate: 50000}, Metric: metric.P99, Peers: netGnet},
		{Name: "loops-2", Params: Params{Kind: Echo, Conns: 64, Loops: 2}, Peers: netGnet},
		{Name: "loops-2-cores-2", Params: Params{Kind: Echo, Conns: 64, Loops: 2, Cores: 2}, Peers: netGnet},
		{Name: "procs-4", Params: Params{Kind: Echo, Conns: 64, Procs: 4}, Peers: netGnet},
		{Name: "procs-4-workers", Params: Params{Kind: Workers, Conns: 64, Depth: 16, Procs: 4}, Peers: netGnet},
		{Name: "beside-worker", Params: sockets(BesideWorker, 65, 64, 1), Metric: metric.P99, Peers: netGnet},
		{Name: "beside-net", Params: sockets(BesideNet, 65, 64, 1), Metric: metric.P99, Peers: netGnet},

		{Name: "unix-64", Params: sockets(UnixEcho, 64, 64, 1), Peers: onlyNet, Targets: level},
		{Name: "unix-64k", Params: sockets(UnixEcho, 64, 64*metric.KiB, 1), Peers: onlyNet, Targets: level},
		{Name: "dial", Params: sockets(Dial, 64, 64, 1), Targets: level},
		{Name: "file-4k", Params: sockets(File, 64, 4*metric.KiB, 1), Targets: level},
		{Name: "file-1m", Params: sockets(File, 8, metric.MiB, 1), Targets: level},

		{Name: "tls-64", Params: sockets(TLSEcho, 1000, 64, 1), Targets: ratio(1.1)},
		{Name: "tls-16k", Params: sockets(TLSEcho, 1000, 16*metric.KiB, 1), Targets: ratio(1.1)},
		{Name: "framed-64", Params: sockets(Framed, 64, 64, 16), Targets: ratio(1.2)},
		{Name: "framed-4k", Params: sockets(Framed, 64, 4*metric.KiB, 16), Targets: ratio(1.2)},
		{Name: "http-64", Params: sockets(HTTP, 64, 64, 1), Targets: level},
		{Name: "http-64k", Params: sockets(HTTP, 64, 64*metric.KiB, 1), Targets: level},
		{Name: "kv", Params: sockets(KV, 50, 64, 1), Targets: level},
		{Name: "kv-16", Params: sockets(KV, 50, 64, 16), Targets: level},
		{Name: "kv-4k", Params: sockets(KV, 50, 4*metric.KiB, 1), Targets: level},
	}
	for _, cost := range []time.Duration{10 * time.Microsecond, 50 * time.Microsecond} {
		for _, share := range []int{20, 50, 80} {
			rows = append(rows, Workload{
				Name:    fmt.Sprintf("ratio-%d-%dus", share, cost.Microseconds()),
				Params:  Params{Kind: Flood, Conns: 64, Interval: cost, IORatio: share},
				Metric:  metric.IOShare,
				Targets: []Target{{Min: float64(share - 5), Max: float64(share + 5)}},
				Peers:   []string{},
			})
		}
	}
	return rows
}
