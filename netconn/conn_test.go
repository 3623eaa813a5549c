package netconn_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/nettest"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
)

var past = time.Unix(1, 0)

// A rig is a loop with a listener.
type rig struct {
	loop     *loop.Loop
	listener *netconn.Listener
}

func newRig(t *testing.T, kind backend.Kind, address string, config netconn.Config) rig {
	l := looptest.Start(t, loop.Config{Backend: kind})
	listener, err := netconn.Listen(l, address, config)
	require.NoError(t, err)
	return rig{l, listener}
}

func eachRig(t *testing.T, body func(t *testing.T, r rig)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) { body(t, newRig(t, kind, "127.0.0.1:0", netconn.Config{})) })
}

// dial connects with package net.
func (r rig) dial(t *testing.T) *net.TCPConn {
	peer, err := net.Dial("tcp", r.listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	require.NoError(t, peer.SetDeadline(time.Now().Add(looptest.Patience)))
	return peer.(*net.TCPConn)
}

func (r rig) accept(t *testing.T) *netconn.Conn {
	conn, err := r.listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.(*netconn.Conn)
}

func (r rig) pair(t *testing.T) (*netconn.Conn, *net.TCPConn) {
	peer := r.dial(t)
	return r.accept(t), peer
}

func send(t *testing.T, conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func readAll(t *testing.T, conn net.Conn) string {
	all, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(all)
}

// background runs call on a goroutine of its own.
func background(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// waiting is background for a call that waits, and returns once it does so in method.
func waiting(t *testing.T, method string, call func() error) <-chan error {
	result := background(call)
	parked := regexp.MustCompile(`\[(select|sync\.Cond\.Wait)\]:\n(.+\n)*.*netconn\.\(\*\w+\)\.` + method + `\(`)
	stacks := make([]byte, 1<<20)
	looptest.Until(t, method+" waits", func() bool { return parked.Match(stacks[:runtime.Stack(stacks, true)]) })
	return result
}

func readOne(conn net.Conn) error {
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestNettest(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(looptest.TempDir(t), "s")} {
			t.Run(network, func(t *testing.T) {
				if network == "unix" {
					looptest.NeedUnix(t, "Wine has no Unix sockets")
				}
				r := newRig(t, kind, network+"://"+address, netconn.Config{})
				nettest.TestConn(t, func() (dialled, accepted net.Conn, stop func(), err error) {
					if dialled, err = (netconn.Dialer{Loops: r.loop}).DialContext(t.Context(), network, r.listener.Addr().String()); err == nil {
						accepted, err = r.listener.Accept()
					}
					return dialled, accepted, func() { _, _ = dialled.Close(), accepted.Close() }, err
				})
			})
		}
	})
}

func TestReplyAfterPeersEOF(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		send(t, peer, "request")
		require.NoError(t, peer.CloseWrite())
		assert.Equal(t, "request", readAll(t, conn))
		send(t, conn, "reply")
		require.NoError(t, conn.Close())
		assert.Equal(t, "reply", readAll(t, peer))
	})
}

func TestInputOutlivesTheStream(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		require.NoError(t, conn.CloseWrite())
		_, err := conn.Write([]byte("late"))
		assert.ErrorIs(t, err, syscall.EPIPE)
		assert.Empty(t, readAll(t, peer))
		send(t, peer, "last words")
		require.NoError(t, peer.Close())
		looptest.Until(t, "the socket is closed", func() bool { return r.listener.Server().Stats().Conns == 0 })
		assert.Equal(t, "last words", readAll(t, conn))
		assert.NoError(t, conn.Close())
	})
}

func TestErrorsAreThoseOfNet(t *testing.T) {
	looptest.NeedUnix(t, "the errors are those of its package net")
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		check := func(err error, op string, cause error) {
			t.Helper()
			want := &net.OpError{Op: op, Net: "tcp", Source: peer.RemoteAddr(), Addr: peer.LocalAddr(), Err: cause}
			assert.IsType(t, want, err)
			assert.EqualError(t, err, want.Error())
		}
		require.NoError(t, conn.SetReadDeadline(past))
		check(readOne(conn), "read", os.ErrDeadlineExceeded)
		require.NoError(t, conn.SetReadDeadline(time.Time{}))

		require.NoError(t, peer.SetLinger(0))
		require.NoError(t, peer.Close())
		check(readOne(conn), "read", os.NewSyscallError("read", syscall.ECONNRESET))
		_, err := conn.Write([]byte("x"))
		check(err, "write", os.NewSyscallError("write", syscall.EPIPE))

		require.NoError(t, conn.Close())
		check(readOne(conn), "read", net.ErrClosed)
		_, err = conn.Write(nil)
		check(err, "write", net.ErrClosed)
		check(conn.Close(), "close", net.ErrClosed)
		check(conn.CloseWrite(), "close", net.ErrClosed)
		assert.EqualError(t, conn.SetDeadline(past), "set tcp "+conn.LocalAddr().String()+": "+net.ErrClosed.Error())
	})
}

func TestDeadlineMovesUnderAWaitingRead(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, _ := r.pair(t)
		for _, first := range []time.Duration{time.Hour, 20 * time.Millisecond} {
			require.NoError(t, conn.SetReadDeadline(time.Now().Add(first)))
			result := background(func() error { return readOne(conn) })
			looptest.Until(t, "the read has set its timer", func() bool { return conn.HasReadTimer() || len(result) > 0 })
			require.NoError(t, conn.SetReadDeadline(time.Now().Add(40*time.Millisecond)))
			assert.ErrorIs(t, looptest.Await(t, result), os.ErrDeadlineExceeded)
		}
	})
}

// flood is far more than the kernel holds for a peer that has read nothing. One quick read can
// make a receive buffer grow as large, unless its size is fixed.
const flood = 32 << 20

func eachRigWithFixedBuffer(t *testing.T, body func(t *testing.T, r rig)) {
	var config netconn.Config
	config.Socket.ReceiveBuffer = 512 << 10
	looptest.Each(t, func(t *testing.T, kind backend.Kind) { body(t, newRig(t, kind, "127.0.0.1:0", config)) })
}

func TestUnreadInputIsBounded(t *testing.T) {
	eachRigWithFixedBuffer(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		want := bytes.Repeat([]byte("0123456"), flood/7)
		sent := background(func() error {
			_, err := peer.Write(want)
			return errors.Join(err, peer.CloseWrite())
		})
		looptest.Until(t, "the first read-ahead is full", func() bool { return conn.Unread() >= 4<<10 })
		got := make([]byte, 1<<20)
		_, err := io.ReadFull(conn, got)
		require.NoError(t, err)
		looptest.Until(t, "the read-ahead is full", func() bool { return conn.Unread() >= 128<<10 })
		for range 100 {
			looptest.On(t, r.loop, func() {})
		}
		assert.Less(t, conn.Unread(), 2<<20)
		assert.Empty(t, sent)

		assert.True(t, string(want) == string(got)+readAll(t, conn), "the stream differs")
		assert.NoError(t, looptest.Await(t, sent))
	})
}

func TestWriteWaitsAndCountsWhatItSent(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		var n int
		result := waiting(t, "Write", func() (err error) {
			n, err = conn.Write(make([]byte, flood))
			return err
		})
		send(t, peer, "x")
		require.NoError(t, readOne(conn), "reading goes on")
		require.NoError(t, conn.SetWriteDeadline(past))
		require.ErrorIs(t, looptest.Await(t, result), os.ErrDeadlineExceeded)

		require.NoError(t, conn.Close())
		assert.Equal(t, n, len(readAll(t, peer)))
	})
}

func TestWritesDoNotMix(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		const size, writers = 2 << 20, 4
		conn, peer := r.pair(t)
		var group sync.WaitGroup
		defer group.Wait()
		for i := range byte(writers) {
			group.Go(func() { _, _ = conn.Write(bytes.Repeat([]byte{i}, size)) })
		}
		message := make([]byte, size)
		for range writers {
			_, err := io.ReadFull(peer, message)
			assert.NoError(t, err)
			assert.Equal(t, size, bytes.Count(message, message[:1]))
		}
	})
}

func TestNothingWaitsOnALoop(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, _ := r.pair(t)
		looptest.On(t, r.loop, func() {
			assert.ErrorIs(t, readOne(conn), loop.ErrWouldBlock)
			n, err := conn.Write(make([]byte, flood))
			assert.ErrorIs(t, err, loop.ErrWouldBlock)
			assert.Positive(t, n)
			_, err = r.listener.Accept()
			assert.ErrorIs(t, err, loop.ErrWouldBlock)
			_, err = netconn.Dialer{Loops: r.loop}.DialContext(t.Context(), "tcp", r.listener.Addr().String())
			assert.ErrorIs(t, err, loop.ErrWouldBlock)
			assert.NoError(t, r.listener.Close())
		})
	})
}

func TestDeadlinesCostNothingUnlessWaitedOn(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, _ := r.pair(t)
		room := make([]byte, 1)
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			_ = conn.SetDeadline(time.Now().Add(time.Hour))
			_ = conn.SetReadDeadline(past)
			_, _ = conn.Read(room)
		}))
		assert.False(t, conn.HasReadTimer())
	})
}

func TestShutdownWaitsForClose(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, peer := r.pair(t)
		shutdown := background(func() error { return r.loop.Shutdown(looptest.Context(t)) })
		looptest.Until(t, "the listener is closed", func() bool { return r.loop.Stats().Sockets == 1 })
		send(t, peer, "x")
		require.NoError(t, readOne(conn))
		send(t, conn, "reply")
		require.NoError(t, conn.Close())
		assert.Equal(t, "reply", readAll(t, peer))
		require.NoError(t, peer.Close())
		assert.NoError(t, looptest.Await(t, shutdown))
		_, err := r.listener.Accept()
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

func TestAbortEndsAWaitingRead(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conn, _ := r.pair(t)
		result := waiting(t, "Read", func() error { return readOne(conn) })
		expired, cancel := context.WithCancel(t.Context())
		cancel()
		_ = r.loop.Shutdown(expired)
		assert.ErrorIs(t, looptest.Await(t, result), transport.ErrAborted)
	})
}
