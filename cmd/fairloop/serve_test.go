//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
)

var listening = regexp.MustCompile(`^listening on (\w+)://(\S+) backend=(\w+) loops=2\n$`)

// asCommand makes the test binary act as the command.
const asCommand = "FAIRLOOP_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// A served is "fairloop serve" in a process of its own.
type served struct {
	*exec.Cmd
	stdout           *bufio.Reader
	network, address string
}

func serve(t *testing.T, kind backend.Kind, args ...string) *served {
	common := []string{"serve", "-loops", "2", "-backend", kind.String(), "-drain-timeout", looptest.Patience.String()}
	s := &served{Cmd: exec.CommandContext(looptest.Context(t), os.Args[0], append(common, args...)...)}
	s.Env, s.Stderr = append(os.Environ(), asCommand+"=1"), os.Stderr
	stdout, err := s.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	t.Cleanup(func() { _, _ = s.Process.Kill(), s.Wait() })
	s.stdout = bufio.NewReader(stdout)
	line, err := s.stdout.ReadString('\n')
	require.NoError(t, err)
	fields := listening.FindStringSubmatch(line)
	require.NotNil(t, fields, line)
	require.Equal(t, kind.String(), fields[3])
	s.network, s.address = fields[1], fields[2]
	return s
}

func (s *served) dial(t *testing.T) net.Conn { return dial(t, s.network, s.address) }

func dial(t *testing.T, network, address string) net.Conn {
	conn, err := net.Dial(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	return conn
}

func requireEcho(t *testing.T, conn net.Conn) {
	_, err := conn.Write([]byte("hello"))
	require.NoError(t, err)
	reply := make([]byte, 5)
	_, err = io.ReadFull(conn, reply)
	require.NoError(t, err)
	require.Equal(t, "hello", string(reply))
}

func TestServeEchoesAndExitsCleanlyOnASignal(t *testing.T) {
	looptest.NeedUnix(t, "it sends a signal")
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for address, signal := range map[string]syscall.Signal{
			"tcp://127.0.0.1:0": syscall.SIGTERM,
			"UDP://127.0.0.1:0": syscall.SIGINT,
			"unix://" + filepath.Join(looptest.TempDir(t), "s"): syscall.SIGINT,
		} {
			s := serve(t, kind, "-addr", address, "-task-load", "50us")
			conn := s.dial(t)
			requireEcho(t, conn)
			require.NoError(t, s.Process.Signal(signal))
			if s.network != "udp" {
				_, err := conn.Read(make([]byte, 1))
				assert.Equal(t, io.EOF, err)
				require.NoError(t, conn.Close())
			}
			assert.NoError(t, s.Wait())
		}
	})
}

func TestServeClosesAnIdleConnection(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		_, err := serve(t, kind, "-addr", "127.0.0.1:0", "-idle-timeout", "1ms").dial(t).Read(make([]byte, 1))
		assert.Equal(t, io.EOF, err)
	})
}

func TestServeWithTLSAndMetrics(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		certificate, roots := certtest.New(t, "echo.test")
		certFile, keyFile := certtest.Save(t, certificate)
		s := serve(t, kind, "-addr", "127.0.0.1:0", "-tls-cert", certFile, "-tls-key", keyFile, "-metrics", "127.0.0.1:0")
		requireEcho(t, tls.Client(s.dial(t), &tls.Config{RootCAs: roots, ServerName: "echo.test"}))

		line, err := s.stdout.ReadString('\n')
		require.NoError(t, err)
		response, err := http.Get(strings.TrimSpace(strings.TrimPrefix(line, "metrics on ")))
		require.NoError(t, err)
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Regexp(t, `(?m)^fairloop_\w*connections\{.*\} 1$`, string(page))
	})
}

func TestMistakesGetOneClearLine(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer busy.Close()
	first, _ := certtest.New(t, "first.test")
	second, _ := certtest.New(t, "second.test")
	certFile, _ := certtest.Save(t, first)
	_, otherKey := certtest.Save(t, second)

	for _, c := range []struct {
		args   string
		status int
		says   string
	}{
		{"", 2, "missing command"},
		{"server", 2, `unknown command "server"`},
		{"probe now", 2, `only flags, not "now"`},
		{"serve -port 1", 2, "not defined: -port"},
		{"serve -backend kqueue", 2, `unknown backend "kqueue"`},
		{"serve -io-ratio 0", 2, "outside 1 to 100"},
		{"serve -io-ratio 101", 2, "outside 1 to 100"},
		{"serve -loops 0", 2, "-loops 0"},
		{"serve -task-load -1s", 2, "negative"},
		{"serve -addr 127.0.0.1", 2, "missing port"},
		{"serve -addr tcp://127.0.0.1:70000", 2, "0 to 65535"},
		{"serve -addr http://127.0.0.1:0", 2, "scheme"},
		{"serve -addr 127.0.0.1:0 -metrics nowhere", 2, "-metrics"},
		{"serve -addr udp://127.0.0.1 -loops 2", 2, "missing port"},
		{"serve -addr udp://127.0.0.1:0 -idle-timeout 1s", 2, "do not apply"},
		{"serve -proxy-protocol 10.0.0.0/33", 2, "must be 0 to 32"},
		{"serve -proxy-protocol=", 2, "no source is listed"},
		{"serve -addr udp://127.0.0.1:0 -proxy-protocol ::1", 2, "does not apply"},
		{"serve -addr wss://127.0.0.1:0", 2, "needs -tls-cert"},
		{"serve -addr ws://127.0.0.1:0 -tls-cert a -tls-key b", 2, "needs wss://"},
		{"serve -addr ws://127.0.0.1:0/chat", 2, "every path"},
		{"serve -addr ws://127.0.0.1", 2, "missing port"},
		{"serve -tls-cert " + certFile, 2, "go together"},
		{"serve -addr " + busy.Addr().String(), 1, "address already in use"},
		{"serve -addr 127.0.0.1:0 -metrics " + busy.Addr().String(), 1, "address already in use"},
		{"serve -tls-cert missing.pem -tls-key " + otherKey, 1, "no such file"},
		{"serve -tls-cert " + certFile + " -tls-key " + otherKey, 1, "does not match"},
	} {
		t.Run(c.says, func(t *testing.T) {
			looptest.CheckLeaks(t)
			var stdout, stderr bytes.Buffer
			assert.Equal(t, c.status, run(looptest.Context(t), strings.Fields(c.args), &stdout, &stderr))
			assert.Empty(t, stdout.String())
			assert.Contains(t, stderr.String(), c.says)
			assert.Equal(t, 1, strings.Count(stderr.String(), "\n"), stderr.String())
		})
	}
}

func TestHelpAndProbe(t *testing.T) {
	for args, says := range map[string]string{
		"-h":       `serve +run an echo server`,
		"version":  `^fairloop \S+ go\S+ linux/\w+\n$`,
		"serve -h": `-io-ratio percent`,
		"probe":    `(?s)kernel +Linux \d.*auto +(uring|epoll), because`,
	} {
		var stdout bytes.Buffer
		assert.Zero(t, run(t.Context(), strings.Fields(args), &stdout, io.Discard))
		assert.Regexp(t, says, stdout.String())
	}
}
