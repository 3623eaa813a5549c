package netconn_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

// tight has small socket buffers, and a budget that any backlog would pass.
var tight = netconn.Config{Config: transport.Config{
	MemoryBudget: 1 << 10,
	Options:      transport.Options{Socket: transport.SocketOptions{SendBuffer: 32 << 10, ReceiveBuffer: 64 << 10}},
}}

func expectBytes(t *testing.T, conn net.Conn, want []byte) {
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	assert.NoError(t, err)
	assert.True(t, bytes.Equal(want, got), "the stream differs")
}

func TestSlowReadersCostNoMemory(t *testing.T) {
	const clients = 50
	body := pattern(1 << 20)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRig(t, kind, "127.0.0.1:0", tight)
		conns, peers := make([]*netconn.Conn, clients), make([]*net.TCPConn, clients)
		for i := range conns {
			conns[i], peers[i] = r.pair(t)
		}
		before := looptest.LiveHeap()
		var writers sync.WaitGroup
		defer writers.Wait()
		for _, conn := range conns {
			writers.Go(func() {
				_, err := conn.Write(body)
				assert.NoError(t, errors.Join(err, conn.Close()))
			})
			looptest.Until(t, "the socket is full", func() bool { return !conn.Transport().Writable() })
		}
		assert.Less(t, (looptest.LiveHeap()-before)/clients, int64(4<<10))
		for _, peer := range peers {
			writers.Go(func() { expectBytes(t, peer, body) })
		}
	})
}

func TestUploadsWaitInTheKernel(t *testing.T) {
	const clients = 50
	body := pattern(1 << 20)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRig(t, kind, "127.0.0.1:0", tight)
		before, conns := looptest.LiveHeap(), make([]*netconn.Conn, clients)
		var writers sync.WaitGroup
		defer writers.Wait()
		for i := range conns {
			conn, peer := r.pair(t)
			conns[i] = conn
			require.NoError(t, peer.SetWriteBuffer(64<<10)) // io_uring can take all that a local sender has queued
			writers.Go(func() {
				_, err := peer.Write(body)
				assert.NoError(t, err)
			})
			looptest.Until(t, "the read-ahead is full", func() bool { return conn.Unread() >= 4<<10 })
		}
		for range 100 {
			looptest.On(t, r.loop, func() {})
		}
		assert.Less(t, (looptest.LiveHeap()-before)/clients, int64(600<<10))
		for _, conn := range conns {
			writers.Go(func() { expectBytes(t, conn, body) })
		}
	})
}

// A connection costs about 1.7 KB with its client's socket, and 3 KB more with TLS. The least that
// it could keep of a request is a buffer of 4 KiB, so the limits lie halfway.
func TestIdleHTTPConnectionsAreSmall(t *testing.T) {
	const warmUp, measured = 16, 128
	serverTLS, clientTLS := tlsConfigs(t)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for limit, config := range map[int64]*tls.Config{3700: nil, 6700: clientTLS} {
			r := newRig(t, kind, "127.0.0.1:0", netconn.Config{})
			server := &http.Server{Handler: http.HandlerFunc(describe), TLSConfig: serverTLS, ReadTimeout: time.Hour}
			defer server.Close()
			if web := netconn.NewHTTPServer(server); config == nil {
				go func() { _ = web.Serve(r.listener) }()
			} else {
				go func() { _ = web.ServeTLS(r.listener, "", "") }()
			}
			r.postAndIdle(t, config, warmUp)
			before := looptest.LiveHeap()
			r.postAndIdle(t, config, measured)
			each := (looptest.LiveHeap() - before) / measured
			t.Logf("%d bytes each, TLS: %v", each, config != nil)
			if kind == backend.Portable {
				limit += 600 // it keeps a socket of package net, and a goroutine that waits on it
			}
			assert.Less(t, each, limit)
			assert.Equal(t, warmUp+measured, r.listener.Server().Stats().Conns)
		}
	})
}

// postAndIdle has new clients make a request each, and keeps only their sockets.
func (r rig) postAndIdle(t *testing.T, config *tls.Config, clients int) {
	body := pattern(20_000)
	for range clients {
		var conn net.Conn = r.dial(t)
		if config != nil {
			conn = tls.Client(conn, config)
		}
		send(t, conn, fmt.Sprintf("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
		(&visitor{responses: bufio.NewReader(conn)}).response(t)
	}
	looptest.Until(t, "the connections have no goroutines", func() bool {
		var stacks strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 1))
		return !strings.Contains(stacks.String(), "net/http.(*conn).serve")
	})
}

func TestCloseStopsADownload(t *testing.T) {
	eachRigWithFixedBuffer(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		var sent atomic.Int64
		stopped := background(func() error {
			for chunk := make([]byte, 64<<10); ; sent.Add(int64(len(chunk))) {
				if _, err := peer.Write(chunk); err != nil {
					return err
				}
			}
		})
		_, err := io.ReadFull(conn, make([]byte, 1<<10))
		require.NoError(t, errors.Join(err, conn.Close()))
		assert.NotErrorIs(t, looptest.Await(t, stopped), os.ErrDeadlineExceeded)
		assert.Less(t, conn.Transport().BytesIn(), uint64(4<<20))
		assert.Less(t, sent.Load(), int64(flood))
	})
}

func TestAnswerOutlivesAFailedUpload(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		for _, size := range []int{10, 20_000} {
			for range 20 {
				conn, peer := r.pair(t)
				upload := background(func() error {
					for chunk := make([]byte, 64<<10); ; {
						if _, err := conn.Write(chunk); err != nil {
							return err
						}
					}
				})
				require.NoError(t, readOne(peer))
				send(t, peer, string(pattern(size)))
				require.NoError(t, peer.Close())
				require.Error(t, looptest.Await(t, upload))
				answer, err := io.ReadAll(conn)
				require.Error(t, err, "the peer has reset the stream")
				require.True(t, bytes.Equal(pattern(size), answer), "%d of %d bytes", len(answer), size)
			}
		}
	})
}

func TestExitLosesNothingThatWasWritten(t *testing.T) {
	const variable = "NETCONN_TEST_WRITE_TO"
	body := pattern(8 << 20)
	if job := os.Getenv(variable); job != "" {
		var config loop.Config
		var dialer netconn.Dialer
		var address string
		var secure bool
		_, err := fmt.Sscan(job, &config.Backend, &address, &secure)
		require.NoError(t, err)
		if dialer.Loops = looptest.Start(t, config); secure {
			dialer.Config.TLS = &tls.Config{InsecureSkipVerify: true} //nolint:gosec // the parent's certificate is not the point
		}
		conn, err := dialer.DialContext(t.Context(), "tcp", address)
		require.NoError(t, err)
		send(t, conn, string(body))
		os.Exit(3)
	}
	serverTLS, _ := tlsConfigs(t)
	serverTLS.SessionTicketsDisabled = true // unread input would reset the stream at the exit, as on net
	test := t.Name()
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, secure := range []bool{false, true} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer listener.Close()
			child := exec.CommandContext(looptest.Context(t), os.Args[0], "-test.run=^"+test+"$")
			child.Env = append(os.Environ(), fmt.Sprintf("%s=%d %v %v", variable, kind, listener.Addr(), secure))
			exited := background(func() error {
				defer listener.Close()
				return child.Run()
			})
			conn, err := listener.Accept()
			require.NoError(t, err)
			defer conn.Close()
			if secure {
				conn = tls.Server(conn, serverTLS)
			}
			assert.True(t, string(body) == readAll(t, conn), "the stream differs")
			assert.EqualError(t, looptest.Await(t, exited), "exit status 3")
		}
	})
}

func TestWritesCountAsTraffic(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		clock := new(looptest.Clock)
		r := rig{loop: looptest.Start(t, loop.Config{Backend: kind, Clock: clock.Now})}
		var config netconn.Config
		config.IdleTimeout = time.Minute
		var err error
		r.listener, err = netconn.Listen(r.loop, "127.0.0.1:0", config)
		require.NoError(t, err)
		conn, peer := r.pair(t)
		for range 5 {
			send(t, conn, "x")
			require.NoError(t, readOne(peer))
			looptest.On(t, r.loop, func() {})
			looptest.On(t, r.loop, func() {})
			clock.Pass(t, r.loop, 40*time.Second)
		}
		assert.False(t, conn.Transport().Closing())
		looptest.Until(t, "silence has closed it", func() bool {
			clock.Pass(t, r.loop, time.Minute)
			return conn.Transport().Closed()
		})
		assert.ErrorIs(t, readOne(conn), os.ErrDeadlineExceeded)
	})
}
