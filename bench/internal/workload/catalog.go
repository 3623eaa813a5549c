package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/fairloop/fairloop/bench/internal/metric"
)

const kib, mib = metric.KiB, metric.MiB

// Catalog returns every workload, in the order of the report.
func Catalog() []Workload {
	return slices.Concat(
		answering("How fast is a server that calls another service?", gateways()),
		answering("Does one kind of work starve another?", fairness()),
		answering("How fast is WebSocket?", webSockets()),
		answering("What does a proxy cost?", proxies()),
		answering("How much memory does an idle connection take?", idleMemory()),
		answering("How much CPU does it use below saturation?", frugality()),
		answering("How fast are small messages?", smallMessages()),
		answering("How fast are large messages and files?", largeMessages()),
		answering("How fast are TLS, framing, HTTP and other protocols?", protocols()),
		answering("How fast are broadcasts and replies from goroutines?", fromGoroutines()),
		answering("How fast is UDP?", datagrams()),
		answering("What do tasks and timers cost?", tasksAndTimers()),
	)
}

func answering(question string, rows []Workload) []Workload {
	for i := range rows {
		rows[i].Question = question
	}
	return rows
}

var (
	onlyNet = []string{"net"}
	netGnet = []string{"net", "gnet"}
	level   = ratio(1)
	// shown is the target of a row that has none.
	shown = Target{}
)

func ratio(r float64, peers ...string) []Target { return []Target{{Ratio: r, Peers: peers}} }

func sockets(kind Kind, conns, size, depth int) Params {
	return Params{Kind: kind, Conns: conns, Size: size, Depth: depth}
}

func gateways() []Workload {
	paced := func(name string, kind Kind, rate int, delay time.Duration, within float64) Workload {
		return Workload{
			Name: fmt.Sprint(name, "-", rate), Params: Params{Kind: kind, Conns: 64, Rate: rate, Interval: delay, AllCores: true},
			MinTurn: 200 * time.Second / time.Duration(rate), // or a p99 would be the one worst request
			Peers:   netGnet, Targets: ratio(1/within, "net"),
		}
	}
	saturated := func(name string, kind Kind, conns int, ahead float64) Workload {
		return Workload{Name: name, Params: Params{Kind: kind, Conns: conns, AllCores: true}, Peers: netGnet, Targets: ratio(ahead, "net")}
	}
	return []Workload{
		paced("gateway", Gateway, 200, 0, 1.5),
		paced("gateway", Gateway, 2000, 0, 1.5),
		paced("gateway-sleep", GatewaySleep, 200, 2*time.Millisecond, 1.2),
		paced("gateway-sleep", GatewaySleep, 2000, 2*time.Millisecond, 1.2),
		saturated("saturated-1", Gateway, 1, 1.1),
		saturated("saturated-64", Gateway, 64, 1.1),
		saturated("saturated-pool-64", GatewayPool, 64, 1.1),
		saturated("saturated-netconn-1", GatewayAdapter, 1, 1.3),
		saturated("saturated-netconn-64", GatewayAdapter, 64, 1.3),
	}
}

func fairness() []Workload {
	const cost, timers = 10 * time.Microsecond, 200_000
	var (
		prompt = Target{Metric: metric.P99, Max: 10_000}
		fair   = []Target{{Min: 45, Max: 55}, prompt, {Metric: metric.Downloaded}}
		half   = []Target{{Min: 50}, {Metric: metric.P99}}
	)
	besideQuietEcho := func(name string, p Params, m metric.Metric, targets []Target) Workload {
		p.Conns, p.Rate, p.AllCores = 8, 500, true
		return Workload{Name: name, Params: p, Metric: m, Peers: netGnet, MinTurn: 500 * time.Millisecond, Targets: targets}
	}
	downloads := func(kind Kind) Params { return Params{Kind: kind, Downloads: 64, Interval: cost} }
	rows := []Workload{
		{
			Name: "flood", Params: Params{Kind: Flood, Conns: 64, Interval: 50 * time.Microsecond, IORatio: 50},
			Targets: []Target{{Ratio: 5}, {Metric: metric.P99, Ratio: 5}, {Metric: metric.TaskShare}},
		},
		besideQuietEcho("fair-file", downloads(DownloadFile), metric.TaskShare, fair),
		besideQuietEcho("fair-tls", downloads(DownloadTLS), metric.TaskShare, fair),
		besideQuietEcho("fair-plain", downloads(DownloadPlain), metric.TaskShare, fair),
		besideQuietEcho("fair-busy", Params{Kind: Busy, Goroutines: 1, Interval: cost}, metric.ToGoroutine, half),
		besideQuietEcho("fair-busy-4", Params{Kind: Busy, Goroutines: 4, Interval: cost}, metric.ToGoroutine, half),
		// The ratio holds only while I/O has a backlog too, which the downloads supply.
		besideQuietEcho("fair-timers", Params{Kind: TimerBurst, Downloads: 64, Timers: timers, Interval: 2 * cost}, metric.TaskShare, fair),
		besideQuietEcho("fair-timers-empty", Params{Kind: TimerBurst, Timers: timers}, metric.P99, []Target{prompt}),
		{Name: "beside-worker", Params: sockets(BesideWorker, 65, 64, 1), Metric: metric.P99, Peers: netGnet, Targets: level},
		{Name: "beside-net", Params: sockets(BesideNet, 65, 64, 1), Metric: metric.P99, Peers: netGnet, Targets: level},
	}
	for _, cost := range []time.Duration{cost, 5 * cost} {
		for _, share := range []int{20, 50, 80} {
			rows = append(rows, Workload{
				Name:    fmt.Sprintf("ratio-%d-%dus", share, cost.Microseconds()),
				Params:  Params{Kind: Flood, Conns: 64, Interval: cost, IORatio: share},
				Metric:  metric.TaskShare,
				Targets: []Target{{Min: float64(100 - share - 5), Max: float64(100 - share + 5)}},
				Peers:   []string{},
			})
		}
	}
	return rows
}

func webSockets() []Workload {
	against := func(onNet, bun float64) []Target {
		return slices.Concat(ratio(onNet, "gws", "gorilla", "coder", "nbio"), ratio(bun, "bun"))
	}
	return []Workload{
		{Name: "ws-64", Params: sockets(WSEcho, 64, 64, 1), Targets: against(1.3, 1)},
		{Name: "ws-2000", Params: sockets(WSEcho, 2000, 512, 1), Targets: against(1.3, 1.1)},
		{Name: "ws-deep-64", Params: sockets(WSEcho, 64, 64, 16), Targets: against(10, 1.1)},
		{Name: "ws-deep-1k", Params: sockets(WSEcho, 64, kib, 16), Targets: against(10, 1.1)},
		{Name: "ws-16k", Params: sockets(WSEcho, 64, 16*kib, 1), Targets: against(1.2, 1)},
		{Name: "ws-1m", Params: sockets(WSEcho, 8, mib, 1), Targets: against(1.2, 1)},
		{Name: "ws-text", Params: Params{Kind: WSEcho, Conns: 64, Size: kib, Text: true}, Targets: against(1.2, 1)},
		{Name: "ws-tls", Params: sockets(WSSEcho, 64, 512, 1), Targets: against(1.2, 1)},
		{Name: "ws-broadcast", Params: sockets(WSBroadcast, 1000, 64, 16), Targets: against(2, 1)},
		{Name: "ws-upgrade", Params: sockets(WSUpgrade, 64, 64, 1), Targets: against(0, 0)},
	}
}

func proxies() []Workload {
	return []Workload{
		{Name: "proxy-300", Params: sockets(Proxy, 64, 300, 1), Metric: metric.CPUPerOp, Targets: ratio(1.15, "haproxy")},
		{Name: "proxy-100k", Params: sockets(Proxy, 16, 100_000, 1), Metric: metric.CPUPerOp, Targets: ratio(1.1)},
		{Name: "proxy-3m", Params: sockets(Proxy, 4, 3_000_000, 1), Metric: metric.CPUPerOp, Targets: ratio(1.1)},
	}
}

func idleMemory() []Workload {
	idle := func(kind Kind, conns int) Params { return Params{Kind: kind, Conns: conns, Memory: true} }
	return []Workload{
		{Name: "memory", Params: idle(Echo, 10000), Targets: []Target{{Ratio: 2}, {Max: 240}}},
		{Name: "memory-ws", Params: idle(WSEcho, 8000), Targets: slices.Concat(ratio(2, "nbio"), ratio(1, "bun"))},
		{Name: "memory-wss", Params: idle(WSSEcho, 1000), Targets: []Target{shown}},
		{Name: "memory-http", Params: idle(HTTP, 8000), Targets: slices.Concat(ratio(1, "nbio"), ratio(0, "net"))},
		{Name: "memory-proxied", Params: idle(ProxiedEcho, 10000), Baseline: Baseline{"direct", Echo}, Targets: ratio(1, "direct")},
		{Name: "memory-starttls", Params: idle(StartTLSEcho, 1000), Baseline: Baseline{"direct", TLSEcho}, Targets: ratio(1, "direct")},
	}
}

func frugality() []Workload {
	gnet, frugal := []string{"gnet"}, ratio(1/1.2, "gnet")
	rows := []Workload{
		{Name: "cpu-idle", Params: sockets(Idle, 64, 64, 1), Metric: metric.CPUPercent, Peers: gnet, Targets: []Target{{Max: 0.05}}},
		{Name: "cpu-100", Params: Params{Kind: Echo, Conns: 1, Rate: 100}, Metric: metric.CPUPercent, Peers: gnet, MinTurn: time.Second, Targets: frugal},
		{Name: "cpu-1000", Params: Params{Kind: Echo, Conns: 1, Rate: 1000}, Metric: metric.CPUPercent, Peers: gnet, Targets: frugal},
	}
	for _, thousands := range []int{5, 15, 30, 50} {
		rows = append(rows, Workload{
			Name: fmt.Sprintf("cpu-%dk", thousands), Params: Params{Kind: Echo, Conns: 64, Rate: 1000 * thousands, AllCores: true},
			Metric: metric.CPUPerOp, Peers: netGnet, Targets: ratio(1 / 1.25),
		})
	}
	return append(rows, Workload{Name: "paced", Params: Params{Kind: Echo, Conns: 64, Rate: 50000}, Peers: netGnet})
}

// onPortable also enters the portable backend in the row.
var onPortable = Target{Backend: "portable", Peers: onlyNet, Ratio: 0.7}

func smallMessages() []Workload {
	small := []Target{{Backend: "uring", Ratio: 1.3}, {Backend: "epoll", Ratio: 1.1}, onPortable}
	return []Workload{
		{Name: "echo-1", Params: sockets(Echo, 1, 64, 1), Targets: []Target{{Ratio: 1.25}, onPortable}},
		{Name: "echo-64", Params: sockets(Echo, 64, 64, 1), Targets: small},
		{Name: "echo-1000", Params: sockets(Echo, 1000, 512, 1), Targets: small},
		{Name: "echo-10000", Params: sockets(Echo, 10000, kib, 1), MinTurn: time.Second, Targets: small},
		{Name: "unix-64", Params: sockets(UnixEcho, 64, 64, 1), Peers: onlyNet, Targets: level},
		{Name: "churn", Params: sockets(Churn, 64, 64, 1), Targets: ratio(1.2)},
		{Name: "dial", Params: sockets(Dial, 64, 64, 1), Targets: level},
		{Name: "loops-2", Params: Params{Kind: Echo, Conns: 64, Loops: 2}, Peers: netGnet},
		{Name: "loops-2-cores-2", Params: Params{Kind: Echo, Conns: 64, Loops: 2, Cores: 2}, Peers: netGnet},
		{Name: "procs-4", Params: Params{Kind: Echo, Conns: 64, Procs: 4}, Peers: netGnet},
	}
}

func largeMessages() []Workload {
	large := []Target{{Ratio: 1.05}, {Backend: "uring", Peers: []string{"epoll"}, Ratio: 1}}
	echo := append(slices.Clip(large), onPortable)
	return []Workload{
		{Name: "echo-16k", Params: sockets(Echo, 64, 16*kib, 1), Targets: echo},
		{Name: "echo-1m", Params: sockets(Echo, 8, mib, 1), Targets: echo},
		{Name: "echo-4m", Params: sockets(Echo, 4, 4*mib, 1), Peers: netGnet, Targets: large},
		{Name: "stream", Params: sockets(Stream, 4, 4*mib, 1), Targets: append(slices.Clip(large), Target{Metric: metric.CPUPerOp, Ratio: 1.1})},
		{Name: "unix-64k", Params: sockets(UnixEcho, 64, 64*kib, 1), Peers: onlyNet, Targets: large},
		{Name: "http-1m", Params: sockets(HTTP, 8, 1_000_000, 1), Peers: onlyNet, Targets: large},
		{Name: "file-4k", Params: sockets(File, 64, 4*kib, 1), Targets: level},
		{Name: "file-1m", Params: sockets(File, 8, mib, 1), Targets: large},
	}
}

func protocols() []Workload {
	return []Workload{
		{Name: "tls-64", Params: sockets(TLSEcho, 1000, 64, 1), Targets: ratio(1.1)},
		{Name: "tls-16k", Params: sockets(TLSEcho, 1000, 16*kib, 1), Targets: ratio(1.1)},
		{Name: "starttls", Params: sockets(StartTLSEcho, 64, 64, 1), Baseline: Baseline{"direct", TLSEcho}, Targets: ratio(1, "direct")},
		{Name: "proxied", Params: sockets(ProxiedEcho, 64, 64, 1), Baseline: Baseline{"direct", Echo}, Targets: ratio(1, "direct")},
		{Name: "framed-64", Params: sockets(Framed, 64, 64, 16), Targets: ratio(1.2)},
		{Name: "framed-4k", Params: sockets(Framed, 64, 4*kib, 16), Targets: ratio(1.2)},
		{Name: "http-64", Params: sockets(HTTP, 64, 64, 1), Peers: onlyNet, Targets: level},
		{Name: "http-64k", Params: sockets(HTTP, 64, 64*kib, 1), Peers: onlyNet, Targets: level},
		{Name: "fasthttp", Params: sockets(FastHTTP, 64, 64, 1)},
		{Name: "grpc", Params: sockets(GRPC, 16, 64, 1), Targets: []Target{shown, {Metric: metric.CPUPerOp}}},
		{Name: "kv", Params: sockets(KV, 50, 64, 1), Targets: level},
		{Name: "kv-16", Params: sockets(KV, 50, 64, 16), Targets: level},
		{Name: "kv-4k", Params: sockets(KV, 50, 4*kib, 1), Targets: level},
	}
}

func fromGoroutines() []Workload {
	group := func(members int) Workload {
		return Workload{
			Name: fmt.Sprint("group-", members), Params: Params{Kind: Broadcast, Conns: members, Depth: 16, Loops: 2},
			Baseline: Baseline{"map", MapBroadcast}, Peers: netGnet, Targets: slices.Concat(ratio(1.3, "map"), level),
			MinTurn: time.Duration(members) * 60 * time.Microsecond, // some ten bursts
		}
	}
	return []Workload{
		{Name: "broadcast", Params: sockets(Broadcast, 1000, 64, 16), Targets: ratio(2)},
		group(1000),
		group(10000),
		{Name: "workers-1", Params: sockets(Workers, 1, 64, 1), Peers: netGnet, Targets: level},
		{Name: "workers-64", Params: sockets(Workers, 64, 64, 16), Peers: netGnet, Targets: slices.Concat(ratio(10, "gnet"), ratio(1.2, "net"))},
		{Name: "procs-4-workers", Params: Params{Kind: Workers, Conns: 64, Depth: 16, Procs: 4}, Peers: netGnet, Targets: level},
	}
}

func datagrams() []Workload {
	return []Workload{
		{Name: "udp-64", Params: sockets(UDPEcho, 64, 64, 1), Targets: ratio(1.3)},
		{Name: "udp-1400", Params: sockets(UDPEcho, 64, 1400, 1), Peers: onlyNet, Targets: level},
		{Name: "udp-burst-send", Params: sockets(UDPBurst, 4, 1200, 40), Peers: onlyNet, Targets: ratio(4)},
		// A third burst would not fit in a socket's default receive buffer.
		{Name: "udp-burst-echo", Params: sockets(UDPEcho, 2, 1200, 40), Peers: onlyNet, Targets: ratio(6)},
	}
}

func tasksAndTimers() []Workload {
	inProcess := func(p Params) Params {
		p.Procs, p.Cores = 2, 2
		return p
	}
	execute := []Target{{Ratio: 1}, {Metric: metric.AllocsPerOp, Max: 0.01}}
	// A bare channel does no I/O, so it is shown but sets no target for waking a loop.
	waking := func(r float64) []Target { return slices.Concat(ratio(r, "gnet", "netty"), ratio(0, "net")) }
	return []Workload{
		{Name: "execute-1", Params: inProcess(Params{Kind: Execute, Producers: 1}), Targets: execute},
		{Name: "execute-4", Params: inProcess(Params{Kind: Execute, Producers: 4}), Targets: execute},
		{Name: "submit-busy", Params: inProcess(Params{Kind: Submit, Interval: 10 * time.Microsecond}), Metric: metric.P50, Targets: waking(10)},
		{Name: "submit-asleep", Params: inProcess(Params{Kind: Submit, Interval: time.Millisecond}), Metric: metric.P50, Targets: waking(1)},
		{Name: "call", Params: inProcess(Params{Kind: Call, OwnCall: true}), Targets: waking(1)},
		{Name: "call-channel", Params: inProcess(Params{Kind: Call}), Targets: waking(1)},
		{Name: "timers", Params: inProcess(Params{Kind: Timers, Timers: 1e6}), Targets: ratio(2)},
		{Name: "timer-reset", Params: inProcess(Params{Kind: TimerReset, Timers: 1e6}), Targets: level},
		{Name: "timer-late", Params: inProcess(Params{Kind: TimerLate, Interval: 200 * time.Microsecond}), Metric: metric.P50, Targets: ratio(5)},
	}
}
