package codec_test

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var shortLines = codec.Line{MaxFrame: 8}

// A recorder echoes short lines, and pauses at "pause".
type recorder struct {
	opened chan *transport.Conn
	frames chan string
	closed chan error
}

func newRecorder() recorder {
	return recorder{make(chan *transport.Conn, 8), make(chan string, 8), make(chan error, 8)}
}

func (r recorder) OnOpen(c *transport.Conn)               { r.opened <- c }
func (r recorder) OnClose(_ *transport.Conn, cause error) { r.closed <- cause }

func (r recorder) OnFrame(c *transport.Conn, frame []byte) {
	if string(frame) == "pause" {
		c.Pause()
	}
	_ = codec.Write(c, shortLines, frame)
	r.frames <- string(frame)
}

type farewell struct{ recorder }

func (farewell) OnEOF(c *transport.Conn) {
	_ = codec.Write(c, shortLines, []byte("bye"))
	_ = c.Close()
}

func serve(t *testing.T, kind backend.Kind, d codec.Decoder, h codec.Handler) *transport.Server {
	l := looptest.Start(t, loop.Config{Backend: kind})
	server, err := transport.Listen(l, "127.0.0.1:0", codec.NewHandler(d, h), transport.Config{})
	require.NoError(t, err)
	return server
}

func dial(t *testing.T, server *transport.Server) *net.TCPConn {
	conn, err := net.Dial("tcp", server.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	return conn.(*net.TCPConn)
}

func send(t *testing.T, conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func TestCloseCauses(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRecorder()
		for _, c := range []struct {
			handler     codec.Handler
			sent, reply string
			cause       error
		}{
			{r, "a\r\nb\n", "a\nb\n", io.EOF},
			{r, "a\nb", "a\n", codec.ErrIncomplete},
			{r, "a\nfar too long\nb\n", "a\n", codec.ErrTooLarge},
			{farewell{r}, "a\n", "a\nbye\n", net.ErrClosed},
			{farewell{r}, "a\nb", "a\n", codec.ErrIncomplete},
		} {
			conn := dial(t, serve(t, kind, shortLines, c.handler))
			send(t, conn, c.sent)
			require.NoError(t, conn.CloseWrite())
			reply, err := io.ReadAll(conn)
			require.NoError(t, err)
			assert.Equal(t, c.reply, string(reply))
			assert.ErrorIs(t, looptest.Await(t, r.closed), c.cause, "after %q", c.sent)
		}
	})
}

func TestPauseStopsBetweenFrames(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRecorder()
		send(t, dial(t, serve(t, kind, shortLines, r)), "pause\nnext\n")
		c := looptest.Await(t, r.opened)
		require.Equal(t, "pause", looptest.Await(t, r.frames))
		looptest.On(t, c.Loop(), func() { assert.Empty(t, r.frames) })
		c.Resume()
		assert.Equal(t, "next", looptest.Await(t, r.frames))
	})
}

// A meter adds up the bytes that its decoder is asked to search.
type meter struct {
	codec.Line
	work  atomic.Int64
	calls chan struct{}
}

func (m *meter) Decode(data []byte, searched int) ([]byte, int, error) {
	if m.work.Add(int64(len(data) - searched)); len(data) > 0 {
		m.calls <- struct{}{}
	}
	return m.Line.Decode(data, searched)
}

func TestSlowFramesAreSearchedOncePerConnection(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		const pieces = 30
		r, m := newRecorder(), &meter{calls: make(chan struct{}, 1)}
		server := serve(t, kind, m, r)
		conns := map[string]net.Conn{strings.Repeat("a", 300): dial(t, server), strings.Repeat("b", 500): dial(t, server)}
		for range pieces {
			for piece, conn := range conns {
				send(t, conn, piece)
				looptest.Await(t, m.calls)
			}
		}
		for piece, conn := range conns {
			send(t, conn, "\n")
			looptest.Await(t, m.calls)
			assert.Equal(t, strings.Repeat(piece, pieces), looptest.Await(t, r.frames))
			send(t, conn, piece+"\n") // it must not inherit the place in the first frame
			looptest.Await(t, m.calls)
			assert.Equal(t, piece, looptest.Await(t, r.frames))
		}
		assert.EqualValues(t, (pieces+1)*(300+500)+4, m.work.Load())
	})
}

func TestWriteDoesNotAllocate(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRecorder()
		dial(t, serve(t, kind, shortLines, r))
		c, frame := looptest.Await(t, r.opened), []byte("x")
		looptest.On(t, c.Loop(), func() {
			assert.Zero(t, testing.AllocsPerRun(50, func() { _ = codec.Write(c, codec.LengthField{MaxFrame: len(frame)}, frame) }))
		})
		assert.ErrorIs(t, codec.Write(c, codec.Fixed{Size: 2}, frame), codec.ErrMalformed)
	})
}

func TestTryWriteRefusesWholeFrames(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		r := newRecorder()
		client := dial(t, serve(t, kind, shortLines, r))
		c := looptest.Await(t, r.opened)
		line, taken := strings.Repeat("x", 1000), 0
		looptest.On(t, c.Loop(), func() { // so that nothing is sent meanwhile
			assert.ErrorIs(t, codec.TryWrite(c, shortLines, []byte(line)), codec.ErrTooLarge)
			for taken < 1000 && codec.TryWrite(c, codec.Line{}, []byte(line)) == nil {
				taken++
			}
			assert.ErrorIs(t, codec.TryWrite(c, codec.Line{}, []byte(line)), transport.ErrBackpressure)
			assert.NoError(t, c.Close())
		})
		got, err := io.ReadAll(client)
		require.NoError(t, err)
		assert.Positive(t, taken)
		assert.True(t, strings.Repeat(line+"\n", taken) == string(got), "%d bytes for %d frames", len(got), taken)
	})
}
