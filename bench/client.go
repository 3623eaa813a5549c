package bench

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/internal/sys"
)

// setUpTimeout bounds each blocking step before a measurement.
const setUpTimeout = 30 * time.Second

// A Client loads the job's server for the job's duration, in a process of its own
// that then ends. It calls begun once it starts to measure.
type Client func(job Job, begun func()) (Sample, error)

// clients has the kinds that the generator does not drive.
var clients = map[Kind]Client{Idle: measureIdle, Memory: measureMemory, soak: soakClient}

func generateLoad(job Job, begun func()) (Sample, error) {
	g, err := newGenerator(job.Params)
	if err != nil {
		return nil, err
	}
	for i := range job.Conns {
		if err := g.dial(job.Server, i == 0); err != nil {
			return nil, fmt.Errorf("connection %d: %w", i, err)
		}
	}
	if err := g.warmUp(job.WarmUp); err != nil {
		return nil, err
	}
	begun()
	return g.measure(job.Duration, job.Server.PID)
}

func (g *generator) dial(server Endpoint, first bool) error {
	address, greeting := server.Addr, byte(join)
	if first {
		greeting = joinFirst
		if g.Kind == BesideNet {
			address = server.SideAddr
		}
	}
	conn, err := dial(address)
	if err != nil {
		return err
	}
	defer release(conn)
	var session *tlsClient
	switch g.Kind {
	case TLSEcho:
		session, err = newTLSClient(conn)
	case Broadcast:
		err = echoOnce(conn, []byte{greeting})
	case Churn:
		g.server, err = netip.ParseAddrPort(conn.RemoteAddr().String())
	}
	if err != nil {
		return err
	}
	fd, err := sys.Duplicate(conn.(syscall.Conn))
	if err == nil {
		g.add(fd, session)
	}
	return err
}

// dial connects to "network://address". Closing a TCP connection resets it, or
// ports in TIME_WAIT would slow down later turns.
func dial(url string) (net.Conn, error) {
	network, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	// These fail only on a closed connection.
	_ = conn.SetDeadline(time.Now().Add(setUpTimeout))
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	return conn, nil
}

// release closes what has served its purpose, so that an error changes nothing.
func release(c io.Closer) { _ = c.Close() }

func echoOnce(conn net.Conn, message []byte) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	return expect(conn, message)
}

func expect(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	_, err := check(want, got)
	return err
}

// idleConns are connections that have had one echo.
type idleConns []net.Conn

func (conns *idleConns) grow(job Job, n int) error {
	message := payload(job.Size)
	for range n {
		conn, err := dial(job.Server.Addr)
		if err != nil {
			return err
		}
		*conns = append(*conns, conn)
		if err := echoOnce(conn, message); err != nil {
			return err
		}
	}
	time.Sleep(job.WarmUp)
	return nil
}

func (conns *idleConns) close() {
	for _, conn := range *conns {
		release(conn)
	}
}

func measureIdle(job Job, begun func()) (Sample, error) {
	var conns idleConns
	defer conns.close()
	if err := conns.grow(job, job.Conns); err != nil {
		return nil, err
	}
	begun()
	start, cpu := clock(), CPUTime(job.Server.PID)
	time.Sleep(job.Duration)
	return Sample{CPUPercent: percent(CPUTime(job.Server.PID)-cpu, clock()-start)}, nil
}

// measureMemory leaves out the first connections, which also pay for buffers
// that all of them share.
func measureMemory(job Job, begun func()) (Sample, error) {
	var conns idleConns
	defer conns.close()
	begun()
	first := job.Conns / 5
	var resident [2]int
	for i, n := range []int{first, job.Conns - first} {
		err := conns.grow(job, n)
		if err == nil {
			resident[i], err = residentBytes(job.Server.PID)
		}
		if err != nil {
			return nil, err
		}
	}
	return Sample{BytesPerConn: float64(resident[1]-resident[0]) / float64(job.Conns-first)}, nil
}

// residentBytes counts pages, since the total in /proc/PID/status lags.
func residentBytes(pid int) (int, error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(rollup), "Rss:")
	var kibibytes int
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes * kib, err
}
