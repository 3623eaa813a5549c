package fairtest_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

var echo = transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data) // a failure shows at the peer
	return len(data)
})

// A recorder echoes, and keeps what it is told.
type recorder struct {
	conn  *transport.Conn
	reads []string
	cause error
}

func (r *recorder) OnOpen(c *transport.Conn) { r.conn = c }

func (r *recorder) OnData(c *transport.Conn, data []byte) int {
	r.reads = append(r.reads, string(data))
	return echo(c, data)
}

func (r *recorder) OnClose(_ *transport.Conn, cause error) { r.cause = cause }

func TestIdleTimeout(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		peer := k.Connect(echo, transport.Config{Options: transport.Options{IdleTimeout: time.Minute}})
		peer.Send("ping")
		peer.Expect("ping")
		k.Advance(59 * time.Second)
		require.NoError(t, peer.Err())
		k.Advance(2 * time.Second)
		require.Error(t, peer.Err())
	})
}

func TestHandlerReadsTheStreamAsItWasCut(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		r := new(recorder)
		peer := k.Connect(r, transport.Config{})
		peer.Send("a", "bc")
		peer.Trickle("é")
		assert.Equal(t, []string{"a", "bc", "\xc3", "\xa9"}, r.reads)
		assert.Equal(t, "abcé", peer.Received())
		assert.Empty(t, peer.Received())
		assert.Equal(t, peer.Addr().String(), r.conn.RemoteAddr().String())
	})
}

func TestEachEndingReachesTheOtherSide(t *testing.T) {
	for name, c := range map[string]struct {
		end               func(*fairtest.Kit, *fairtest.Peer, *transport.Conn)
		atHandler, atPeer error
	}{
		"CloseWrite": {func(_ *fairtest.Kit, p *fairtest.Peer, _ *transport.Conn) { p.CloseWrite() }, io.EOF, io.EOF},
		"Close":      {func(_ *fairtest.Kit, p *fairtest.Peer, _ *transport.Conn) { p.Close() }, io.EOF, net.ErrClosed},
		"Reset":      {func(_ *fairtest.Kit, p *fairtest.Peer, _ *transport.Conn) { p.Reset() }, syscall.ECONNRESET, net.ErrClosed},
		"Abort":      {func(k *fairtest.Kit, _ *fairtest.Peer, c *transport.Conn) { k.Do(c.Abort) }, transport.ErrAborted, syscall.ECONNRESET},
		"Shutdown": {func(k *fairtest.Kit, p *fairtest.Peer, _ *transport.Conn) {
			k.Shutdown()
			k.Advance(time.Minute)
		}, transport.ErrShutdown, io.EOF},
	} {
		t.Run(name, func(t *testing.T) {
			fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
				r := new(recorder)
				peer := k.Connect(r, transport.Config{})
				c.end(k, peer, r.conn)
				assert.ErrorIs(t, r.cause, c.atHandler)
				assert.ErrorIs(t, peer.Err(), c.atPeer)
			})
		})
	}
}

func TestPeerThatStopsReadingPushesBack(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		r := new(recorder)
		peer := k.Connect(r, transport.Config{})
		data := strings.Repeat("0123456789", 200_000)
		peer.StopReading()
		peer.Send(data)
		peer.CloseWrite()
		assert.False(t, r.conn.Writable())
		assert.Greater(t, peer.Unsent(), len(data)/2)
		assert.Empty(t, peer.Received())

		peer.ResumeReading()
		peer.Expect(data)
		assert.Zero(t, peer.Unsent())
		assert.Equal(t, io.EOF, peer.Err())
	})
}

func TestStalledPeerMeetsTheWriteTimeout(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		r := new(recorder)
		peer := k.Connect(r, transport.Config{Options: transport.Options{WriteTimeout: time.Hour}})
		peer.StopReading()
		peer.Send(strings.Repeat("x", 1<<20))
		k.Advance(59 * time.Minute)
		require.NoError(t, r.cause)
		k.Advance(time.Hour)
		assert.ErrorIs(t, r.cause, os.ErrDeadlineExceeded)
		assert.ErrorIs(t, peer.Err(), syscall.ECONNRESET)
	})
}

func TestTimersFireAtTheirOwnTimes(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		start := time.Now()
		var fired []time.Duration
		for _, delay := range []time.Duration{time.Hour, time.Second, time.Hour + 1} {
			_, err := k.Loop().Schedule(delay, func() { fired = append(fired, time.Since(start)) })
			require.NoError(t, err)
		}
		k.Advance(time.Hour)
		assert.Equal(t, []time.Duration{time.Second, time.Hour}, fired)
	})
}

func TestPoolWorkTakesVirtualTime(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		pool, err := loop.NewPool(loop.PoolConfig{})
		require.NoError(t, err)
		peer := k.Connect(transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
			assert.NoError(t, loop.Submit(pool, c, func() ([]byte, error) {
				time.Sleep(time.Minute)
				return []byte("done"), nil
			}, func(reply []byte, _ error) { echo(c, reply) }))
			return len(data)
		}), transport.Config{})
		peer.Send("work")
		peer.Expect("")
		k.Advance(time.Minute)
		peer.Expect("done")
	})
}

func TestUpstreamIsDialledByName(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		upstream := k.NewUpstream("db.example:5432")
		_, err := transport.DialWait(t.Context(), k.Loop(), "DB.example:5432", echo, transport.DialConfig{})
		require.NoError(t, err)
		peer := upstream.Next()
		peer.Send("ping")
		peer.Expect("ping")

		_, err = transport.DialWait(t.Context(), k.Loop(), "db.example:1", echo, transport.DialConfig{})
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		_, err = transport.DialWait(t.Context(), k.Loop(), "other.example:5432", echo, transport.DialConfig{})
		assert.ErrorAs(t, err, new(*net.DNSError))
	})
}

func TestDatagrams(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		server, err := transport.ListenPacket(k.Loop(), "192.0.2.1:53", transport.PacketHandlerFunc(func(c *transport.PacketConn, data []byte, from netip.AddrPort) {
			assert.NoError(t, c.WriteTo([]byte(string(data)+" from "+from.String()), from))
		}), transport.PacketConfig{})
		require.NoError(t, err)
		peer := k.NewPacketPeer("192.0.2.7:1000")
		peer.Send(server.Addr(), "one", "")
		got := peer.Received()
		require.Len(t, got, 2)
		assert.Equal(t, "one from 192.0.2.7:1000", got[0].Data)
		assert.Equal(t, " from 192.0.2.7:1000", got[1].Data)
		assert.Equal(t, "192.0.2.1:53", got[1].From.String())
	})
}

func TestDatagramsReachAServerOnAllAddresses(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		server, err := transport.ListenPacket(k.Loop(), ":53", transport.PacketHandlerFunc(func(c *transport.PacketConn, _ []byte, from netip.AddrPort) {
			assert.NoError(t, c.WriteTo([]byte(from.String()), from))
		}), transport.PacketConfig{})
		require.NoError(t, err)
		for _, address := range []string{"192.0.2.7:1000", "[2001:db8::7]:1000"} {
			peer := k.NewPacketPeer(address)
			peer.Send(server.Addr(), "who am I?")
			got := peer.Received()
			require.Len(t, got, 1)
			assert.Equal(t, address, got[0].Data)
		}
	})
}

func TestTLS(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		certificate, roots := certtest.New(t, "app.example")
		serverConfig, clientConfig := &tls.Config{Certificates: []tls.Certificate{certificate}}, &tls.Config{RootCAs: roots, ServerName: "app.example"}
		addr := k.Listen(echo, transport.Config{TLS: serverConfig}).Addr()
		conn, err := k.DialContext(t.Context(), addr.Network(), addr.String())
		require.NoError(t, err)
		peer := k.NewPeer(tls.Client(conn, clientConfig))
		peer.Send("ping")
		peer.Expect("ping")

		silent := k.Dial(addr)
		k.Advance(time.Minute)
		assert.Error(t, silent.Err(), "the handshake has timed out")
		peer.CloseWrite()
		assert.Equal(t, io.EOF, peer.Err())
	})
}

func TestHTTPOverNetconn(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		listener, err := netconn.Listen(k.Loop(), "app.example:80", netconn.Config{})
		require.NoError(t, err)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) })}
		go func() { _ = server.Serve(listener) }()
		defer func() { assert.NoError(t, server.Shutdown(context.Background())) }()

		client := http.Client{Transport: &http.Transport{DialContext: k.DialContext}}
		response, err := client.Get("http://app.example/")
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "app.example", string(body))
	})
}

func TestCallWaitsForATaskThatSleeps(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		var reports []loop.SlowReport
		l := k.NewLoop(loop.Config{OnSlow: func(r loop.SlowReport) { reports = append(reports, r) }})
		_, err := loop.Call(t.Context(), l, func() (int, error) {
			time.Sleep(time.Second)
			return 0, nil
		})
		require.NoError(t, err)
		k.Settle()
		require.Len(t, reports, 1)
		assert.Equal(t, time.Second, reports[0].Duration)
	})
}

func TestUnixAddressLeavesARealFileAlone(t *testing.T) {
	dir, err := os.MkdirTemp("", "fairtest") // TempDir can be too long for a socket
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	path := dir + "/s"
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		server, err := transport.Listen(k.NewGroup(loop.GroupConfig{Loops: 2}), "unix://"+path, echo, transport.Config{})
		require.NoError(t, err)
		peer := k.Dial(server.Addr())
		peer.Send("ping")
		peer.Expect("ping")
	})
	assert.FileExists(t, path)
}
