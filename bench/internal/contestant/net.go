package contestant

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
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
	kinds := Serving(ServeNet, workload.Echo, workload.UnixEcho, workload.TLSEcho, workload.Churn, workload.Idle, workload.Memory, workload.Stream, workload.Framed, workload.Workers, workload.Broadcast, workload.BesideWorker, workload.BesideNet, workload.File, workload.HTTP)
	kinds[workload.UDPEcho], kinds[workload.Dial] = serveNetPackets, dialNet
	for _, kind := range []workload.Kind{workload.Execute, workload.Submit, workload.Call} {
		kinds[kind] = runChannel
	}
	for _, kind := range []workload.Kind{workload.Timers, workload.TimerReset, workload.TimerLate} {
		kinds[kind] = runAfterFunc
	}
	return Contestant{Name: "net", Kinds: kinds}
}

func ServeNet(job workload.Job) (Subject, error) {
	listener, err := net.Listen(job.ListenAddr())
	if err != nil {
		return Subject{}, err
	}
	serve := netStream(job.Params)
	switch job.Kind {
	case workload.HTTP:
		return serveHTTP(job, listener), nil
	case workload.TLSEcho:
		config, err := wire.TLSConfig()
		if err != nil {
			return Subject{}, err
		}
		listener = tls.NewListener(listener, config)
	case workload.File:
		path, err := job.WriteFile()
		if err != nil {
			return Subject{}, err
		}
		serve = func(conn net.Conn) { sendFiles(conn, path) }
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
	return ListeningAt(listener.Addr()), nil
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

func netStream(p workload.Params) func(net.Conn) {
	// With one message in flight there is nothing to batch, and a direct write is faster.
	post, batching := (*netConn).write, p.Depth > 1 && (p.Kind == workload.Workers || p.Kind == workload.Broadcast)
	if batching {
		post = (*netConn).enqueue
	}
	service := NewService(p, (*netConn).write, post)
	return func(conn net.Conn) {
		c := &netConn{Conn: conn}
		if batching {
			c.wake = make(chan struct{}, 1)
			go c.writeBatches()
		}
		buffer, kept := make([]byte, p.BufferSize()), 0
		for {
			n, err := conn.Read(buffer[kept:])
			if err != nil {
				return
			}
			input := buffer[:kept+n]
			if kept = copy(buffer, input[service(c, input):]); kept == len(buffer) {
				buffer = append(buffer, make([]byte, kept)...)
			}
		}
	}
}

// sendFiles opens the file for each connection, since sendfile moves its offset.
func sendFiles(conn net.Conn, path string) {
	file, err := os.Open(path)
	Must(err)
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	for request := make([]byte, 1); err == nil; {
		if _, err = conn.Read(request); err == nil {
			_, err = file.Seek(0, io.SeekStart)
		}
		if err == nil {
			_, err = io.CopyN(conn, file, size)
		}
	}
}

func serveHTTP(job workload.Job, listener net.Listener) Subject {
	body, length := wire.Payload(job.Size), []string{strconv.Itoa(job.Size)}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		// The client has to know the whole response in advance.
		header := w.Header()
		header["Content-Length"], header["Content-Type"], header["Date"] = length, nil, nil
		_, _ = w.Write(body)
	})}
	go func() { Must(server.Serve(listener)) }()
	return ListeningAt(listener.Addr())
}

func serveNetPackets(job workload.Job) (Subject, error) {
	packets, err := net.ListenPacket(job.ListenAddr())
	if err != nil {
		return Subject{}, err
	}
	conn := packets.(*net.UDPConn)
	for range job.Loops {
		go func() {
			for buffer := make([]byte, workload.MaxDatagram); ; {
				n, from, err := conn.ReadFromUDPAddrPort(buffer)
				Must(err)
				_, _ = conn.WriteToUDPAddrPort(buffer[:n], from) // as if the network had lost it
			}
		}()
	}
	return ListeningAt(conn.LocalAddr()), nil
}

func dialNet(job workload.Job) (Subject, error) {
	message := wire.Payload(job.Size)
	once := func() error {
		conn, err := wire.Dial(job.Server.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		return wire.EchoOnce(conn, message)
	}
	return timeDials(job.Conns, func(done func(error)) {
		go func() {
			var err error
			for i := 0; i < dialsEach && err == nil; i++ {
				err = once()
			}
			done(err)
		}()
	}), nil
}

func runChannel(job workload.Job) (Subject, error) {
	tasks := make(chan func(), queueLength)
	go func() {
		for task := range tasks {
			task()
		}
	}()
	return TimeTasks(job.Params, func(task func()) { tasks <- task }), nil
}

func runAfterFunc(job workload.Job) (Subject, error) {
	if job.Kind == workload.TimerLate {
		return timeLateness(job.Interval, func(task func()) error {
			time.AfterFunc(job.Interval, task)
			return nil
		}), nil
	}
	timers := make([]*time.Timer, job.Timers)
	directly := func(batch func()) error {
		batch()
		return nil
	}
	return timeTimers(job.Timers, directly, func(i int, delay time.Duration) {
		if t := timers[i]; t != nil && job.Kind == workload.TimerReset {
			t.Reset(delay)
			return
		} else if t != nil {
			t.Stop()
		}
		timers[i] = time.AfterFunc(delay, func() {})
	})
}
