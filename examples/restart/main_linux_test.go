package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/internal/looptest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

// A service is the example through all of its processes, which share one output.
type service struct {
	*testing.T
	program, pidFile string // the first is a link, so that another version can be installed
	output           *bufio.Reader
	lines, udp, http string
}

func newService(t *testing.T) *service {
	dir := t.TempDir()
	s := &service{T: t, program: filepath.Join(dir, "restart"), pidFile: filepath.Join(dir, "pid")}
	s.installSelf()
	return s
}

func (s *service) installSelf() {
	self, err := os.Executable()
	require.NoError(s, err)
	s.install(self)
}

func (s *service) install(target string) {
	require.NoError(s, os.Symlink(target, s.program+".new"))
	require.NoError(s, os.Rename(s.program+".new", s.program))
}

// launch starts cmd in a process group of its own, which ends with the test.
func (s *service) launch(cmd *exec.Cmd, kind backend.Kind) {
	reader, writer, err := os.Pipe()
	require.NoError(s, err)
	defer writer.Close()
	require.NoError(s, reader.SetDeadline(time.Now().Add(3*looptest.Patience)))
	cmd.Args = append(cmd.Args, "-backend", kind.String(), "-pid-file", s.pidFile)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(exampletest.Environment(), cmd.Env...), writer, writer
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _, _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait(), reader.Close() })
	s.output = bufio.NewReader(reader)
}

// nextLine skips the warnings that a loop gives when a busy machine holds it up.
func (s *service) nextLine() (string, error) {
	for {
		line, err := s.output.ReadString('\n')
		if !strings.Contains(line, "a callback held the loop") && !strings.Contains(line, "the loop is stuck") {
			return line, err
		}
	}
}

// await returns what follows text in the next line of output, which must have it.
func (s *service) await(text string) string {
	s.Helper()
	line, err := s.nextLine()
	require.NoError(s, err)
	_, rest, found := strings.Cut(line, text)
	require.True(s, found, "got %q, want %q", line, text)
	return strings.TrimSpace(rest)
}

func (s *service) awaitStart() {
	s.Helper()
	s.udp, s.http, s.lines = s.await("datagrams on "), s.await("HTTP on "), s.await("listening on tcp://")
}

func (s *service) pid() int {
	text, err := os.ReadFile(s.pidFile)
	require.NoError(s, err)
	pid, err := strconv.Atoi(string(text))
	require.NoError(s, err)
	return pid
}

func (s *service) signal(signal syscall.Signal) { require.NoError(s, syscall.Kill(s.pid(), signal)) }

// stop waits until every process has let go of the output.
func (s *service) stop() {
	s.signal(syscall.SIGTERM)
	rest, err := s.nextLine()
	assert.Empty(s, rest)
	require.Equal(s, io.EOF, err)
}

// A client makes one request, with no second try, and returns the reply.
type client func(request string) (reply string, err error)

// lineClient keeps its connection until it is asked to leave, or with keep false for one request.
func lineClient(t *testing.T, network, address string, keep bool) (client, func()) {
	var (
		conn   net.Conn
		reader *bufio.Reader
	)
	leave := func() {
		if conn != nil {
			assert.NoError(t, conn.Close())
			conn = nil
		}
	}
	return func(request string) (reply string, err error) {
		if conn == nil {
			if conn, err = net.Dial(network, address); err != nil {
				return "", err
			}
			reader = bufio.NewReader(conn)
		}
		if network == "tcp" {
			request += "\n"
		}
		_, err = io.WriteString(conn, request)
		if err := errors.Join(err, conn.SetDeadline(time.Now().Add(looptest.Patience))); err != nil {
			return "", err
		}
		reply, err = reader.ReadString('\n')
		asked := reply == "* please reconnect\n"
		if asked {
			reply, err = reader.ReadString('\n')
		}
		if asked || !keep {
			leave()
		}
		return reply, err
	}, leave
}

// httpClient posts, since package http would repeat a GET that was lost.
func httpClient(address string, keep bool) (client, func()) {
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: !keep}, Timeout: looptest.Patience}
	return func(request string) (string, error) {
		response, err := web.Post("http://"+address+request, "text/plain", nil)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}, web.CloseIdleConnections
}

// load keeps clients of every kind busy until stop is called. Await returns once each has been
// answered by the newest process.
func (s *service) load() (await, stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var (
		running  sync.WaitGroup
		answered []*atomic.Int64
	)
	run := func(ask client, leave func()) {
		by := new(atomic.Int64)
		answered = append(answered, by)
		running.Go(func() {
			defer leave()
			for n := 0; ctx.Err() == nil; n++ {
				var pid, number int64
				reply, err := ask("/" + strconv.Itoa(n))
				if err == nil {
					_, err = fmt.Sscanf(reply, "%d /%d\n", &pid, &number)
				}
				if !assert.NoError(s, err) || !assert.EqualValues(s, n, number) {
					return
				}
				by.Store(pid)
			}
		})
	}
	for _, keep := range []bool{false, true} {
		run(lineClient(s.T, "tcp", s.lines, keep))
		run(lineClient(s.T, "udp", s.udp, keep))
		run(httpClient(s.http, keep))
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return func() {
		pid := int64(s.pid())
		for _, by := range answered {
			by.Store(0)
			looptest.Until(s, "the newest process answers", func() bool { return by.Load() == pid || s.Failed() })
		}
		require.False(s, s.Failed())
	}, stop
}

func (s *service) restart() {
	s.Helper()
	old := s.pid()
	s.signal(syscall.SIGHUP)
	s.awaitStart()
	require.NotEqual(s, old, s.pid())
}

func TestTwentyRestartsLoseNoRequest(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		s := newService(t)
		s.launch(exec.Command(s.program, "-addr", "127.0.0.1:0", "-udp", "127.0.0.1:0", "-http", "127.0.0.1:0"), kind)
		s.awaitStart()
		await, stop := s.load()
		for round := range 20 {
			if await(); round != 10 {
				s.restart()
				continue
			}
			s.install(looptest.Program(t, "false"))
			s.signal(syscall.SIGHUP)
			s.await("the restart failed")
			s.installSelf()
		}
		await()
		stop()
		s.stop()
	})
}

// The test holds the sockets as systemd does, and a shell sets the ID of the process that it becomes.
func TestSocketActivation(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		s := newService(t)
		keep := func(socket interface {
			File() (*os.File, error)
			io.Closer
		}, err error) *os.File {
			require.NoError(t, err)
			defer socket.Close()
			file, err := socket.File()
			require.NoError(t, err)
			t.Cleanup(func() { assert.NoError(t, file.Close()) })
			return file
		}
		loopback := net.IPv4(127, 0, 0, 1)
		sockets := []*os.File{
			keep(net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})),
			keep(net.ListenUDP("udp", &net.UDPAddr{IP: loopback})),
			keep(net.ListenTCP("tcp", &net.TCPAddr{IP: loopback})),
		}
		activate := func() {
			cmd := exec.Command("sh", "-c", `LISTEN_PID=$$ exec "$0" "$@"`, s.program)
			cmd.Env, cmd.ExtraFiles = []string{"LISTEN_FDS=3"}, sockets
			s.launch(cmd, kind)
			s.awaitStart()
		}
		activate()
		await, stop := s.load()
		await()
		s.restart()
		await()
		s.stop() // clients now wait in the kernel
		activate()
		await()
		stop()
		s.stop()
	})
}
