package contestant

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// Net is the standard library: a goroutine for each connection, a channel for
// tasks, and time.AfterFunc.
func Net() Contestant {
	kinds := Serving(ServeNet, workload.Echo, workload.UnixEcho, workload.TLSEcho, workload.Churn, workload.Idle, workload.Stream, workload.Framed,
		workload.Workers, workload.Broadcast, workload.BesideWorker, workload.BesideNet, workload.File, workload.HTTP,
		workload.Gateway, workload.GatewayAdapter, workload.GatewaySleep, workload.Proxy,
		workload.Flood, workload.DownloadPlain, workload.DownloadFile, workload.DownloadTLS, workload.Busy, workload.TimerBurst)
	kinds[workload.UDPEcho], kinds[workload.UDPBurst], kinds[workload.Dial] = serveNetPackets, serveNetPackets, dialNet
	for _, kind := range []workload.Kind{workload.Execute, workload.Submit, workload.Call} {
		kinds[kind] = runChannel
	}
	for _, kind := range []workload.Kind{workload.Timers, workload.TimerReset, workload.TimerLate} {
		kinds[kind] = runAfterFunc
	}
	return Contestant{Name: "net", Kinds: kinds}
}

// Listen listens through package net, under TLS if the job's kind has it.
func Listen(job workload.Job) (net.Listener, error) {
	listener, err := net.Listen(job.ListenAddr())
	if err != nil {
		return nil, err
	}
	return secured(job, listener)
}

func secured(job workload.Job, listener net.Listener) (net.Listener, error) {
	if !job.Kind.Secure() {
		return listener, nil
	}
	config, err := wire.TLSConfig()
	return tls.NewListener(listener, config), err
}

// ServeNet serves a stream workload with a goroutine for each connection.
func ServeNet(job workload.Job) (Subject, error) {
	listener, err := Listen(job)
	if err != nil {
		return Subject{}, err
	}
	var serve func(net.Conn)
	switch job.Kind {
	case workload.HTTP:
		return ServeHTTP(listener, HTTPHandler(job)), nil
	case workload.Proxy:
		serve = func(conn net.Conn) { copyBothWays(conn, job.Upstream) }
	case workload.File, workload.DownloadFile:
		path, err := job.WriteFile(job.DownloadSize())
		if err != nil {
			return Subject{}, err
		}
		serve = func(conn net.Conn) { sendFiles(job, conn, path) }
	default:
		serve = netStream(job)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			Must(err)
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	subject := ListeningAt(listener.Addr())
	if job.Kind.HasTasks() {
		runners := make([]Runner, job.Loops)
		for i := range runners {
			runners[i] = Runner{Execute: startChannel(), Schedule: func(delay time.Duration, task func()) { time.AfterFunc(delay, task) }}
		}
		subject.Measure = StartTasks(job, runners)
	}
	return subject, nil
}

// A netConn gathers what other goroutines send while its writer is busy.
type netConn struct {
	net.Conn
	mu      sync.Mutex
	pending []byte
	wake    chan struct{}
}

// write leaves errors to the next read, which ends the connection.
func (c *netConn) write(p []byte) { _, _ = c.Write(p) }

func (c *netConn) enqueue(p []byte) {
	c.mu.Lock()
	first := len(c.pending) == 0
	c.pending = append(c.pending, p...)
	c.mu.Unlock()
	if first {
		c.wake <- struct{}{}
	}
}

func (c *netConn) writeBatches() {
	var batch []byte
	for range c.wake {
		c.mu.Lock()
		batch, c.pending = c.pending, batch[:0]
		c.mu.Unlock()
		if _, err := c.Write(batch); err != nil {
			return
		}
	}
}

func netStream(job workload.Job) func(net.Conn) {
	// With one message in flight there is nothing to batch, and a direct write is faster.
	post, batching := (*netConn).write, job.Depth > 1 && job.Kind.In(workload.Workers, workload.Broadcast)
	if batching {
		post = (*netConn).enqueue
	}
	var service Service[*netConn]
	if job.Kind.In(workload.Gateway, workload.GatewayAdapter, workload.GatewaySleep) {
		// The connection has a goroutine already, so that makes the call.
		call := newUpstream(job, new(net.Dialer).DialContext)
		service = eachMessage(job.Size, func(c *netConn, message []byte) {
			call(message)
			c.write(message)
		})
	} else {
		service = NewService(job, (*netConn).write, post)
	}
	return func(conn net.Conn) {
		c := &netConn{Conn: conn}
		if batching {
			c.wake = make(chan struct{}, 1)
			go c.writeBatches()
		}
		c.serve(service, job.BufferSize())
	}
}

func (c *netConn) serve(service Service[*netConn], bufferSize int) {
	for buffer, kept := make([]byte, bufferSize), 0; ; {
		n, err := c.Read(buffer[kept:])
		if err != nil {
			return
		}
		input := buffer[:kept+n]
		for taken := 1; taken > 0 && len(input) > 0; input = input[taken:] {
			taken = service(c, input)
		}
		if kept = copy(buffer, input); kept == len(buffer) {
			buffer = append(buffer, make([]byte, kept)...)
		}
	}
}

// sendFiles opens the file for each connection, since sendfile moves its offset.
func sendFiles(job workload.Job, conn net.Conn, path string) {
	file, err := os.Open(path)
	Must(err)
	defer file.Close()
	send := func(*netConn) {
		_, err := file.Seek(0, io.SeekStart)
		Must(err)
		_, _ = io.CopyN(conn, file, int64(job.DownloadSize())) // the next read fails too
	}
	(&netConn{Conn: conn}).serve(downloads((*netConn).write, send), job.BufferSize())
}

// copyBothWays relays with io.Copy, which uses splice on Linux.
func copyBothWays(conn net.Conn, address string) {
	upstream, err := wire.Dial(address)
	Must(err)
	Must(upstream.SetDeadline(time.Time{}))
	defer upstream.Close()
	go func() { _, _ = io.Copy(conn, upstream) }()
	_, _ = io.Copy(upstream, conn) // the client ends with a reset
}

// HTTPHandler answers every request with the job's payload.
func HTTPHandler(job workload.Job) http.Handler {
	body, length := wire.Payload(job.Size), []string{strconv.Itoa(job.Size)}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// The client has to know the whole response in advance.
		header := w.Header()
		header["Content-Length"], header["Content-Type"], header["Date"] = length, nil, nil
		_, _ = w.Write(body)
	})
}

// ServeHTTP runs net/http on a listener.
func ServeHTTP(listener net.Listener, handler http.Handler) Subject {
	go func() { Must(http.Serve(listener, handler)) }()
	return ListeningAt(listener.Addr())
}

func serveNetPackets(job workload.Job) (Subject, error) {
	packets, err := net.ListenPacket(job.ListenAddr())
	if err != nil {
		return Subject{}, err
	}
	conn := packets.(*net.UDPConn)
	send := func(to netip.AddrPort, p []byte) { _, _ = conn.WriteToUDPAddrPort(p, to) } // as if the network had lost it
	service := NewService(job, send, send)
	for range job.Loops {
		go func() {
			for buffer := make([]byte, workload.MaxDatagram); ; {
				n, from, err := conn.ReadFromUDPAddrPort(buffer)
				Must(err)
				service(from, buffer[:n])
			}
		}()
	}
	return ListeningAt(conn.LocalAddr()), nil
}
