package workload

import "slices"

// A Kind is what a workload asks of a contestant.
type Kind string

// The kinds that a client drives through sockets.
const (
	Echo         Kind = "echo"          // every byte comes back
	UnixEcho     Kind = "unix"          // the same on a Unix socket
	TLSEcho      Kind = "tls"           // the same under TLS 1.3
	ProxiedEcho  Kind = "proxied"       // the same after a PROXY header
	StartTLSEcho Kind = "starttls"      // the same under TLS that began after a greeting
	UDPEcho      Kind = "udp"           // the same with datagrams
	UDPBurst     Kind = "udp-burst"     // each request gets a burst of datagrams
	Churn        Kind = "churn"         // connect, one echo, reset
	Idle         Kind = "idle"          // open connections and no traffic
	Stream       Kind = "stream"        // one way, with one byte to acknowledge a message
	Framed       Kind = "framed"        // echo of frames with a four-byte length
	Workers      Kind = "workers"       // another goroutine sends each reply
	Broadcast    Kind = "broadcast"     // each message goes to everyone
	MapBroadcast Kind = "map-broadcast" // the same through a map under a lock
	BesideWorker Kind = "beside-worker" // a worker's reply while echo saturates the loop
	BesideNet    Kind = "beside-net"    // a net.Conn's echo while echo saturates the loop
	File         Kind = "file"          // each request gets a file
	HTTP         Kind = "http"          // net/http answers GET
	FastHTTP     Kind = "fasthttp"      // fasthttp does
	GRPC         Kind = "grpc"          // grpc-go echoes unary calls
	KV           Kind = "kv"            // redis-benchmark sets and gets keys
	Soak         Kind = "soak"
)

// The kinds in which the server depends on something else for each reply.
const (
	Gateway        Kind = "gateway"         // a goroutine calls an upstream through package net
	GatewayAdapter Kind = "gateway-netconn" // fairloop calls it through netconn instead
	GatewayPool    Kind = "gateway-pool"    // fairloop calls it from a pool, with input suspended
	GatewaySleep   Kind = "gateway-sleep"   // the goroutine sleeps in place of the call
	Proxy          Kind = "proxy"           // each connection is relayed to an upstream
)

// The kinds in which tasks compete with something else, and are counted.
const (
	Flood         Kind = "flood"         // with saturating echo
	DownloadPlain Kind = "download"      // with downloads from memory
	DownloadFile  Kind = "download-file" // with downloads of a file
	DownloadTLS   Kind = "download-tls"  // with downloads under TLS
	Busy          Kind = "busy"          // with goroutines that never wait
	TimerBurst    Kind = "timer-burst"   // the tasks are timers that fall due together
)

// The kinds that speak WebSocket.
const (
	WSEcho      Kind = "ws"           // every message comes back
	WSSEcho     Kind = "wss"          // the same under TLS 1.3
	WSBroadcast Kind = "ws-broadcast" // each message goes to everyone
	WSUpgrade   Kind = "ws-upgrade"   // connect, upgrade, reset
)

// The kinds in which a contestant times itself.
const (
	Dial       Kind = "dial"        // connect to an echo server, one echo, reset
	Execute    Kind = "execute"     // producers submit empty tasks
	Submit     Kind = "submit"      // the time from submitting a task to its start
	Call       Kind = "call"        // submit a task and wait for its answer
	Timers     Kind = "timers"      // cancel one timer and schedule another
	TimerReset Kind = "timer-reset" // move a coarse timeout
	TimerLate  Kind = "timer-late"  // how late a timer fires
)

// WebSockets are the kinds that speak WebSocket.
var WebSockets = []Kind{WSEcho, WSSEcho, WSBroadcast, WSUpgrade}

// In reports whether k is one of kinds.
func (k Kind) In(kinds ...Kind) bool { return slices.Contains(kinds, k) }

// Secure reports whether connections begin with a TLS handshake.
func (k Kind) Secure() bool { return k.In(TLSEcho, DownloadTLS, WSSEcho) }

// Beside reports whether only the first connection is timed, and the others are load.
func (k Kind) Beside() bool { return k == BesideWorker || k == BesideNet }

// Broadcasts reports whether one connection speaks and all of them listen.
func (k Kind) Broadcasts() bool { return k == Broadcast || k == MapBroadcast || k == WSBroadcast }

// Reconnects reports whether each exchange has a new connection.
func (k Kind) Reconnects() bool { return k == Churn || k == WSUpgrade }

// HasUpstream reports whether the contestant connects to an echo server.
func (k Kind) HasUpstream() bool { return k.In(Dial, Gateway, GatewayAdapter, GatewayPool, Proxy) }

// IsGateway reports whether each request makes a call that blocks.
func (k Kind) IsGateway() bool { return k.In(Gateway, GatewayAdapter, GatewayPool, GatewaySleep) }

// HasTasks reports whether the server keeps a backlog of tasks beside its I/O.
func (k Kind) HasTasks() bool {
	return k.In(Flood, DownloadPlain, DownloadFile, DownloadTLS, Busy, TimerBurst)
}
