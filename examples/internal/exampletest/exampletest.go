// Package exampletest runs an example as a process of its own, as its users do.
package exampletest

import (
	"bufio"
	"crypto/tls"
	"errors"
	"flag"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
)

const asProgram = "FAIRLOOP_EXAMPLE_MAIN"

// Main is an example's TestMain. In a process from Start it runs main instead of
// the tests, which saves a build and keeps the race detector on.
func Main(m *testing.M, main func()) {
	if os.Getenv(asProgram) == "" {
		os.Exit(m.Run())
	}
	// A busy machine must not turn a graceful end into an abort.
	_ = flag.Set("drain-timeout", looptest.Patience.String()) // echo has no such flag
	main()
}

// Environment makes the test's own executable run as the example.
func Environment() []string {
	return append(os.Environ(), asProgram+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
}

// A Server is a running example.
type Server struct {
	// Addr is the HOST:PORT that it listens on.
	Addr string
	// Stop sends SIGTERM and returns the result of the process. On Windows it kills it. It is
	// goroutine-safe.
	Stop func() error
}

// Each runs body as a subtest on each backend, with a server of its own.
func Each(t *testing.T, body func(t *testing.T, server *Server)) {
	t.Helper()
	looptest.Each(t, func(t *testing.T, kind backend.Kind) { body(t, Start(t, kind)) })
}

// Start runs the example on a free loopback port until the test ends.
func Start(t *testing.T, kind backend.Kind, args ...string) *Server {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(looptest.Context(t), self, append([]string{"-backend", kind.String(), "-addr", "tcp://127.0.0.1:0"}, args...)...)
	cmd.Env, cmd.Stderr = Environment(), t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stop := sync.OnceValue(func() error {
		if runtime.GOOS == "windows" {
			_, _ = cmd.Process.Kill(), cmd.Wait() // it has no signal that one process can send to another
			return nil
		}
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait tells of a process that has died
		return cmd.Wait()
	})
	t.Cleanup(func() {
		if err := stop(); !terminated(err) {
			assert.NoError(t, err)
		}
	})

	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	addr, found := strings.CutPrefix(strings.TrimSpace(line), "listening on tcp://")
	require.True(t, found, "the first line is %q", line)
	return &Server{Addr: addr, Stop: stop}
}

// terminated reports whether the process had no handler for SIGTERM.
func terminated(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.Sys().(syscall.WaitStatus).Signal() == syscall.SIGTERM
}

// A Client is a connection that fails its test on an error. No method is
// goroutine-safe.
type Client struct {
	*net.TCPConn
	t      *testing.T
	writer io.Writer
	reader *bufio.Reader
}

// Dial connects until the test ends. It can fail the test, so it is not
// goroutine-safe: call it on the test's goroutine.
func (s *Server) Dial(t *testing.T) *Client {
	t.Helper()
	conn, err := net.Dial("tcp", s.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	return &Client{TCPConn: conn.(*net.TCPConn), t: t, writer: conn, reader: bufio.NewReader(conn)}
}

// Secure makes a TLS handshake. Send, Line and Rest then go through it.
func (c *Client) Secure(config *tls.Config) {
	c.t.Helper()
	conn := tls.Client(c.TCPConn, config)
	require.NoError(c.t, conn.Handshake())
	c.writer, c.reader = conn, bufio.NewReader(conn)
}

// Certificate returns the flags that give an example a certificate, and the configuration of
// a client that trusts it.
func Certificate(t *testing.T) (flags []string, client *tls.Config) {
	certificate, roots := certtest.New(t, "example.test")
	certFile, keyFile := certtest.Save(t, certificate)
	return []string{"-tls-cert", certFile, "-tls-key", keyFile}, &tls.Config{RootCAs: roots, ServerName: "example.test"}
}

// Send writes text.
func (c *Client) Send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c.writer, text)
	require.NoError(c.t, err)
}

// Line reads one line, and returns it without its ending.
func (c *Client) Line() string {
	c.t.Helper()
	line, err := c.reader.ReadString('\n')
	require.NoError(c.t, err)
	return strings.TrimRight(line, "\r\n")
}

// Rest reads up to the server's EOF.
func (c *Client) Rest() string {
	c.t.Helper()
	rest, err := io.ReadAll(c.reader)
	require.NoError(c.t, err)
	return string(rest)
}

// Run runs a client program and returns its output. A missing program skips the
// test, or fails it if the variable CI is set.
func Run(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(looptest.Context(t), looptest.Program(t, program), args...)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	require.NoError(t, err, "%s", output)
	return string(output)
}
