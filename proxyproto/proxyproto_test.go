package proxyproto_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/haproxytest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

// A greeter speaks first, as a mail server does, and hands over its connections.
type greeter struct {
	transport.BaseHandler
	t      *testing.T
	opened chan *transport.Conn
}

func (g greeter) OnOpen(c *transport.Conn) {
	fmt.Fprintln(c, c.RemoteAddr(), c.LocalAddr())
	select {
	case g.opened <- c:
	default:
	}
}

func (g greeter) OnHandshakeError(_ *transport.Conn, cause error) {
	assert.NotErrorIs(g.t, cause, proxyproto.ErrMalformed)
	assert.NotErrorIs(g.t, cause, proxyproto.ErrMissing)
}

func trustLoopback(t *testing.T) *proxyproto.Receiver {
	receiver, err := proxyproto.Trust("127.0.0.0/8")
	require.NoError(t, err)
	return receiver
}

func serve(t *testing.T, kind backend.Kind, config transport.Config) (address string, opened <-chan *transport.Conn) {
	g := greeter{t: t, opened: make(chan *transport.Conn, 1)}
	server, err := transport.Listen(looptest.Start(t, loop.Config{Backend: kind}), "127.0.0.1:0", g, config)
	require.NoError(t, err)
	return server.Addr().String(), g.opened
}

func dial(t *testing.T, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	return conn
}

func requireOwnAddresses(t *testing.T, conn net.Conn) {
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintln(conn.LocalAddr(), conn.RemoteAddr()), line)
}

func TestBehindHAProxy(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		certificate, roots := certtest.New(t, "server.test")
		plain, _ := serve(t, kind, transport.Config{Preface: trustLoopback(t)})
		secure, _ := serve(t, kind, transport.Config{Preface: trustLoopback(t), TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}})
		for _, option := range []string{"send-proxy", "send-proxy-v2"} {
			requireOwnAddresses(t, dial(t, haproxytest.Start(t, plain, option)))
			conn := dial(t, haproxytest.Start(t, secure, option))
			requireOwnAddresses(t, tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "server.test"}))
		}
	})
}

func TestHAProxysTLVsAreKeptOnRequest(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		const uniqueID = 0x05
		for keep, want := range map[bool][]proxyproto.TLV{false: nil, true: {{Type: uniqueID, Value: []byte("from-127.0.0.1")}}} {
			receiver := trustLoopback(t)
			receiver.KeepTLVs = keep
			address, opened := serve(t, kind, transport.Config{Preface: receiver})
			requireOwnAddresses(t, dial(t, haproxytest.Start(t, address, "send-proxy-v2 proxy-v2-options crc32c,unique-id")))
			assert.Equal(t, want, proxyproto.TLVs(looptest.Await(t, opened)))
		}
	})
}

func TestHAProxysHealthCheckIsServed(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		address, opened := serve(t, kind, transport.Config{Preface: trustLoopback(t)})
		haproxytest.Start(t, address, "send-proxy-v2 check inter 20ms")
		assert.Equal(t, address, looptest.Await(t, opened).LocalAddr().String())
	})
}

func TestHTTPOnNetconnBothWays(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		l := looptest.Start(t, loop.Config{Backend: kind})
		listener, err := netconn.Listen(l, "127.0.0.1:0", netconn.Config{Config: transport.Config{Preface: trustLoopback(t)}})
		require.NoError(t, err)
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })}
		go func() { _ = server.Serve(listener) }() // until the Close below
		defer server.Close()

		header, err := proxyproto.Format(2, &net.TCPAddr{IP: net.ParseIP("2001:db8::1"), Port: 1234}, listener.Addr())
		require.NoError(t, err)
		dialer := netconn.Dialer{Loops: l, Config: transport.DialConfig{Preface: header}}
		client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}, Timeout: looptest.Patience}
		response, err := client.Get("http://" + listener.Addr().String())
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Equal(t, "[2001:db8::1]:1234", string(body))
	})
}
