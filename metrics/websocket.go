package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairloop/fairloop/websocket"
)

// NewWebSocketCollector returns a collector for a WebSocket server, labelled by name,
// since such a server has no address of its own. The collector is goroutine-safe.
func NewWebSocketCollector(name string, server *websocket.Server) prometheus.Collector {
	return newSource("websocket", labels{}.unique(name), webSocketSeries, server.Stats)
}

var webSocketSeries = []series[websocket.Stats]{
	{"connections", gauge, "Open connections, including upgrades under way.",
		func(s websocket.Stats) float64 { return float64(s.Conns) }},
	{"upgrades_total", counter, "Requests upgraded.",
		func(s websocket.Stats) float64 { return float64(s.Upgraded) }},
	{"refused_upgrades_total", counter, "Requests refused.",
		func(s websocket.Stats) float64 { return float64(s.Refused) }},
	{"received_messages_total", counter, "Messages delivered to the handler.",
		func(s websocket.Stats) float64 { return float64(s.MessagesIn) }},
	{"sent_messages_total", counter, "Messages queued, counting a broadcast once for each member.",
		func(s websocket.Stats) float64 { return float64(s.MessagesOut) }},
	{"violations_total", counter, "Connections closed for breaking a rule or a limit.",
		func(s websocket.Stats) float64 { return float64(s.Violations) }},
	{"heartbeat_timeouts_total", counter, "Connections closed for not answering a ping.",
		func(s websocket.Stats) float64 { return float64(s.Unanswered) }},
}
