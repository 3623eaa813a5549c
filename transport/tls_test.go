package transport_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A tlsRig is a TLS echo server on a manual clock, which reports its events.
type tlsRig struct {
	*testing.T
	clock  looptest.Clock
	loop   *loop.Loop
	server *transport.Server
	client *tls.Config

	opened                 chan *transport.Conn
	closed, handshakeError chan error
}

func (r *tlsRig) OnOpen(c *transport.Conn)                        { r.opened <- c }
func (r *tlsRig) OnClose(_ *transport.Conn, cause error)          { r.closed <- cause }
func (r *tlsRig) OnHandshakeError(_ *transport.Conn, cause error) { r.handshakeError <- cause }
func (r *tlsRig) OnData(c *transport.Conn, data []byte) int {
	_, _ = c.Write(data)
	return len(data)
}

func withTLS(t *testing.T, adjust func(*transport.Config), body func(*tlsRig)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		looptest.CheckLeaks(t)
		r := &tlsRig{T: t, opened: make(chan *transport.Conn, 256), closed: make(chan error, 256), handshakeError: make(chan error, 256)}
		r.loop = looptest.Start(t, loop.Config{Backend: kind, Clock: r.clock.Now, SlowThreshold: -1, Logger: slog.New(slog.DiscardHandler)})
		certificate, roots := certtest.New(t, "echo.test")
		r.client = &tls.Config{RootCAs: roots, ServerName: "echo.test"}
		config := transport.Config{TLS: &tls.Config{Certificates: []tls.Certificate{certificate}}}
		if adjust != nil {
			adjust(&config)
		}
		var err error
		r.server, err = transport.Listen(r.loop, "127.0.0.1:0", r, config)
		require.NoError(t, err)
		body(r)
	})
}

func (r *tlsRig) dialRaw() *net.TCPConn {
	conn, err := net.Dial("tcp", r.server.Addr().String())
	require.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	require.NoError(r, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	return conn.(*net.TCPConn)
}

// A strictConn makes an error of a FIN that crypto/tls would take for a clean close.
type strictConn struct{ *net.TCPConn }

func (c strictConn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	if errors.Is(err, io.EOF) {
		err = errors.New("FIN without close_notify")
	}
	return n, err
}

func (r *tlsRig) dial() *tls.Conn {
	conn := tls.Client(strictConn{r.dialRaw()}, r.client)
	require.NoError(r, conn.Handshake())
	return conn
}

func (r *tlsRig) echo(conn net.Conn, message []byte) {
	written := make(chan error, 1)
	go func() {
		_, err := conn.Write(message)
		written <- err
	}()
	reply := make([]byte, len(message))
	_, err := io.ReadFull(conn, reply)
	require.NoError(r, err)
	require.NoError(r, <-written)
	require.True(r, bytes.Equal(message, reply), "the echo differs")
}

// stall opens a connection that begins a handshake and never goes on.
func (r *tlsRig) stall() {
	_, err := r.dialRaw().Write([]byte{22})
	require.NoError(r, err)
	looptest.Until(r, "the server has the byte", func() bool { return r.server.Stats().BytesIn > 0 })
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestTLSEchoesAnySizeAndClosesCleanly(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			r.client.MaxVersion = version
			conn := r.dial()
			for _, size := range []int{1, 16 << 10, 16<<10 + 1, 3 << 20} {
				r.echo(conn, noise(size))
			}
			_, err := conn.Write([]byte("last"))
			require.NoError(r, err)
			require.NoError(r, conn.CloseWrite())
			rest, err := io.ReadAll(conn)
			require.NoError(r, err)
			assert.Equal(r, "last", string(rest))
			assert.Equal(r, io.EOF, looptest.Await(r, r.closed))
		}
	})
}

// A trickle writes a byte at a time, and waits until the server has read each.
type trickle struct {
	net.Conn
	rig      *tlsRig
	patience context.Context
}

func (c trickle) Write(p []byte) (int, error) {
	for i := range p {
		before := c.rig.server.Stats().BytesIn
		if _, err := c.Conn.Write(p[i : i+1]); err != nil {
			return i, err
		}
		for c.rig.server.Stats().BytesIn == before {
			if err := c.patience.Err(); err != nil {
				return i, err
			}
			runtime.Gosched()
		}
	}
	return len(p), nil
}

func TestTLSSurvivesRecordsCutAtEveryByte(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		r.client.CurvePreferences = []tls.CurveID{tls.X25519}
		r.echo(tls.Client(trickle{r.dialRaw(), r, looptest.Context(r)}, r.client), noise(100))
	})
}

func TestTLSTellsTruncationFromACleanClose(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		conn := r.dial()
		r.echo(conn, []byte("hello"))
		require.NoError(r, conn.NetConn().(strictConn).CloseWrite())
		cause := looptest.Await(r, r.closed)
		assert.ErrorIs(r, cause, transport.ErrTruncated)
		assert.ErrorIs(r, cause, io.ErrUnexpectedEOF)
	})
}

func TestTLSNegotiatesALPNAndSNIAndClientCertificates(t *testing.T) {
	clientCert, clientRoots := certtest.New(t, "client.test")
	otherCert, otherRoots := certtest.New(t, "other.test")
	withTLS(t, func(c *transport.Config) {
		c.TLS.Certificates = append(c.TLS.Certificates, otherCert)
		c.TLS.NextProtos, c.TLS.ClientAuth, c.TLS.ClientCAs = []string{"b"}, tls.RequireAndVerifyClientCert, clientRoots
	}, func(r *tlsRig) {
		_, err := r.dial().Read(make([]byte, 1))
		require.ErrorContains(r, err, "certificate required", "the alert reaches the client")

		r.client = &tls.Config{RootCAs: otherRoots, ServerName: "other.test", NextProtos: []string{"a", "b"}, Certificates: []tls.Certificate{clientCert}}
		r.echo(r.dial(), []byte("hello"))
		state, secure := looptest.Await(r, r.opened).TLS()
		require.True(r, secure)
		assert.Equal(r, "b", state.NegotiatedProtocol)
		assert.Equal(r, "other.test", state.ServerName)
		assert.Equal(r, "client.test", state.PeerCertificates[0].Subject.CommonName)
	})
}

func TestTLSGarbageEndsOnlyItsOwnConnection(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		good, bad := r.dial(), r.dialRaw()
		_, err := bad.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
		require.NoError(r, err)
		_, err = io.ReadAll(bad)
		require.NoError(r, err)
		require.NoError(r, bad.Close())
		assert.ErrorContains(r, looptest.Await(r, r.handshakeError), "does not look like a TLS handshake")

		forged := r.dial()
		_, err = forged.NetConn().Write(append([]byte{23, 3, 3, 0, 32}, noise(32)...))
		require.NoError(r, err)
		_, err = io.ReadAll(forged)
		require.ErrorContains(r, err, "bad record MAC")
		require.NoError(r, forged.NetConn().Close())
		assert.ErrorContains(r, looptest.Await(r, r.closed), "bad record MAC")

		r.echo(good, []byte("still here"))
		assert.Len(r, r.opened, 2)
	})
}

func TestTLSStalledHandshakeTimesOut(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		r.stall()
		good := r.dial()
		r.echo(good, []byte("meanwhile"))
		r.clock.Pass(r, r.loop, 9*time.Second)
		assert.Equal(r, 2, r.server.Stats().Conns)
		r.clock.Pass(r, r.loop, 2*time.Second)
		assert.ErrorIs(r, looptest.Await(r, r.handshakeError), os.ErrDeadlineExceeded)
		r.echo(good, []byte("afterwards"))
	})
}

func TestTLSStalledHandshakeHoldsNoPlace(t *testing.T) {
	withTLS(t, func(c *transport.Config) { c.MaxHandshakes = 1 }, func(r *tlsRig) {
		r.stall()
		r.echo(r.dial(), []byte("meanwhile"))
		assert.Empty(r, r.handshakeError)
	})
}

func TestTLSPanicInACallbackEndsOnlyThatHandshake(t *testing.T) {
	withTLS(t, func(c *transport.Config) {
		c.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if hello.ServerName == "panic.test" {
				panic("no such tenant")
			}
			return nil, nil
		}
	}, func(r *tlsRig) {
		bad := tls.Client(r.dialRaw(), &tls.Config{ServerName: "panic.test"})
		require.Error(r, bad.Handshake())
		require.NoError(r, bad.Close())
		assert.ErrorAs(r, looptest.Await(r, r.handshakeError), new(*loop.PanicError))
		r.echo(r.dial(), []byte("hello"))
	})
}

func TestTLSConnectionsNeedNoGoroutine(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		before := runtime.NumGoroutine()
		for range 20 {
			r.echo(r.dial(), []byte("hello"))
		}
		if r.loop.Backend() == backend.Portable {
			before += 20 // which wait for the sockets, with or without TLS
		}
		looptest.Until(r, "the handshakes' goroutines are gone", func() bool { return runtime.NumGoroutine() <= before })
		assert.Equal(r, 20, r.server.Stats().Conns)
	})
}

func TestTLSBackpressureStopsAClientThatDoesNotRead(t *testing.T) {
	withTLS(t, func(c *transport.Config) {
		c.Socket.ReceiveBuffer, c.Socket.SendBuffer, c.MaxOutput = 64<<10, 64<<10, 4<<20
	}, func(r *tlsRig) {
		conn, message := r.dial(), noise(16<<20)
		served := looptest.Await(r, r.opened)
		written := make(chan error, 1)
		go func() {
			_, err := conn.Write(message)
			written <- err
		}()
		looptest.Until(r, "the server's output is backed up", func() bool { return !served.Writable() })
		reply := make([]byte, len(message))
		_, err := io.ReadFull(conn, reply)
		require.NoError(r, err)
		require.NoError(r, <-written)
		assert.True(r, bytes.Equal(message, reply), "the echo differs")
	})
}

func TestTLSSendsFilesAndCloseNotifyOnShutdown(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		content, path := noise(1<<20), filepath.Join(looptest.TempDir(r), "file")
		require.NoError(r, os.WriteFile(path, content, 0o600))
		file, err := os.Open(path)
		require.NoError(r, err)
		conn := r.dial()
		served := looptest.Await(r, r.opened)
		_, err = served.Write([]byte("head"))
		require.NoError(r, err)
		require.NoError(r, served.SendFile(file, 1, int64(len(content)-1)))
		require.NoError(r, file.Close())
		r.clock.Advance(time.Second) // a new client would be given time for its request
		go func() { _ = r.server.Shutdown(context.Background()) }()

		got, err := io.ReadAll(conn)
		require.NoError(r, err)
		assert.True(r, bytes.Equal(append([]byte("head"), content[1:]...), got), "the file differs")
		require.NoError(r, conn.Close())
		assert.ErrorIs(r, looptest.Await(r, r.closed), transport.ErrShutdown)
	})
}

// A tlsCollector is a client that gathers its input.
type tlsCollector struct {
	transport.BaseHandler
	input  []byte
	closed chan error
}

func (c *tlsCollector) OnClose(_ *transport.Conn, cause error) { c.closed <- cause }
func (c *tlsCollector) OnData(_ *transport.Conn, data []byte) int {
	c.input = append(c.input, data...)
	return len(data)
}

func TestTLSDial(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		ctx, address := looptest.Context(r), r.server.Addr().String()
		client := &tlsCollector{closed: make(chan error, 1)}
		_, err := transport.DialWait(ctx, r.loop, address, client, transport.DialConfig{TLS: &tls.Config{}})
		require.ErrorAs(r, err, new(*tls.CertificateVerificationError))
		assert.Empty(r, client.closed)

		conn, err := transport.DialWait(ctx, r.loop, address, client, transport.DialConfig{TLS: &tls.Config{RootCAs: r.client.RootCAs}})
		require.NoError(r, err)
		message := noise(5 << 20)
		require.NoError(r, conn.WriteShared(message))
		require.NoError(r, conn.CloseWrite())
		assert.Equal(r, io.EOF, looptest.Await(r, client.closed), "each side sent close_notify")
		assert.Equal(r, io.EOF, looptest.Await(r, r.closed))
		assert.True(r, bytes.Equal(message, client.input), "the echo differs")
	})
}

func TestTLSDialCanBeCancelledDuringItsHandshake(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		silent, err := transport.Listen(r.loop, "127.0.0.1:0", transport.HandlerFunc(func(_ *transport.Conn, hello []byte) int {
			cancel()
			return len(hello)
		}), transport.Config{})
		require.NoError(r, err)
		_, err = transport.DialWait(ctx, r.loop, silent.Addr().String(), r, transport.DialConfig{TLS: r.client})
		assert.ErrorIs(r, err, context.Canceled)
		assert.Empty(r, r.opened)
	})
}

func TestTLSServerNeedsACertificate(t *testing.T) {
	withTLS(t, nil, func(r *tlsRig) {
		_, err := transport.Listen(r.loop, "127.0.0.1:0", r, transport.Config{TLS: &tls.Config{}})
		assert.ErrorContains(r, err, "no certificate")
	})
}
