package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

const (
	gauge   = prometheus.GaugeValue
	counter = prometheus.CounterValue
)

// A series is one value of a reading.
type series[R any] struct {
	name  string
	kind  prometheus.ValueType
	help  string
	value func(R) float64
}

type loopReading struct {
	loop.Stats
	configured int
	achieved   float64
}

var loopSeries = []series[loopReading]{
	{"io_ratio_configured_percent", gauge, "Share of busy time that I/O is to get while tasks wait too.",
		func(r loopReading) float64 { return float64(r.configured) }},
	{"io_ratio_achieved_percent", gauge, "Share of busy time that I/O has lately got, or 0 if the loop was idle.",
		func(r loopReading) float64 { return r.achieved }},
	{"io_seconds_total", counter, "Time spent receiving, handling and sending.",
		func(r loopReading) float64 { return r.IOTime.Seconds() }},
	{"task_seconds_total", counter, "Time spent running tasks.",
		func(r loopReading) float64 { return r.TaskTime.Seconds() }},
	{"pending_tasks", gauge, "Tasks, tail tasks and due timers in the queues.",
		func(r loopReading) float64 { return float64(r.PendingTasks) }},
	{"task_delay_seconds", gauge, "Time that the loop lately took to get through its task queue.",
		func(r loopReading) float64 { return r.TaskDelay.Seconds() }},
	{"pending_timers", gauge, "Scheduled timers, without timeouts such as those of connections.",
		func(r loopReading) float64 { return float64(r.PendingTimers) }},
	{"timer_delay_seconds", gauge, "How overdue the earliest timer is that has yet to join the task queue.",
		func(r loopReading) float64 { return r.TimerDelay.Seconds() }},
	{"held_seconds", gauge, "How long one callback has now held the loop, or 0 below the slow threshold.",
		func(r loopReading) float64 { return r.HeldFor.Seconds() }},
	{"sockets", gauge, "Connections, listeners, dials and UDP sockets.",
		func(r loopReading) float64 { return float64(r.Sockets) }},
	{"rounds_total", counter, "Rounds of select, process and tasks.",
		func(r loopReading) float64 { return float64(r.Rounds) }},
	{"wakeups_total", counter, "System calls made to wake the loop.",
		func(r loopReading) float64 { return float64(r.WakeupsSent) }},
	{"rejected_tasks_total", counter, "Tasks refused by a full queue.",
		func(r loopReading) float64 { return float64(r.Rejections) }},
	{"rebuilds_total", counter, "Times that the backend was replaced.",
		func(r loopReading) float64 { return float64(r.Rebuilds) }},
}

var serverSeries = []series[transport.ServerStats]{
	{"connections", gauge, "Open connections, including those in a TLS handshake.",
		func(s transport.ServerStats) float64 { return float64(s.Conns) }},
	{"accepted_connections_total", counter, "Connections accepted.",
		func(s transport.ServerStats) float64 { return float64(s.Accepted) }},
	{"refused_connections_total", counter, "Connections turned away by MaxConns.",
		func(s transport.ServerStats) float64 { return float64(s.Refused) }},
	{"received_bytes_total", counter, "Bytes received, as on the wire.",
		func(s transport.ServerStats) float64 { return float64(s.BytesIn) }},
	{"sent_bytes_total", counter, "Bytes sent, as on the wire.",
		func(s transport.ServerStats) float64 { return float64(s.BytesOut) }},
	{"buffered_bytes", gauge, "Unsent output and unconsumed input that count against the memory budget.",
		func(s transport.ServerStats) float64 { return float64(s.Buffered) }},
}
