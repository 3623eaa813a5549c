package codec_test

import (
	"net"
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

// A takeover handles the optional events, and holds the loop for each frame.
type takeover struct {
	transport.BaseHandler
	clock  *looptest.Clock
	events chan string
}

func (h takeover) OnIdle(*transport.Conn) { h.events <- "idle" }
func (h takeover) OnEOF(*transport.Conn)  { h.events <- "EOF" }

func (h takeover) OnFrame(*transport.Conn, []byte) { h.clock.Advance(time.Second) }

func (h takeover) OnDrain(c *transport.Conn) {
	h.events <- "drain"
	c.Abort()
}

func TestOptionalEventsAndSlowReportsReachTheFrameHandler(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		h := takeover{clock: new(looptest.Clock), events: make(chan string, 8)}
		l := looptest.Start(t, loop.Config{Backend: kind, Clock: h.clock.Now, OnSlow: func(r loop.SlowReport) { h.events <- r.Code[0] }})
		config := transport.Config{Options: transport.Options{IdleTimeout: time.Second / 2}}
		server, err := transport.Listen(l, "127.0.0.1:0", codec.NewHandler(codec.Line{}, h), config)
		require.NoError(t, err)
		peer, err := net.Dial("tcp", server.Addr().String())
		require.NoError(t, err)
		defer peer.Close()

		_, err = peer.Write([]byte("a frame\n"))
		require.NoError(t, err)
		assert.Equal(t, "codec_test.takeover", looptest.Await(t, h.events))
		assert.Equal(t, "idle", looptest.Await(t, h.events))
		require.NoError(t, peer.(*net.TCPConn).CloseWrite())
		assert.Equal(t, "EOF", looptest.Await(t, h.events))
		require.NoError(t, server.Shutdown(looptest.Context(t)))
		assert.Equal(t, "drain", looptest.Await(t, h.events))
	})
}

// A wrapper has the methods of a frame handler, and leaves the rest to Unwrap.
type wrapper struct {
	codec.Handler
	closed chan error
}

func (w wrapper) Unwrap() any                            { return w.Handler }
func (w wrapper) OnClose(_ *transport.Conn, cause error) { w.closed <- cause }

func TestAWrappedHandlerGetsNoEOFWithinAFrame(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		inner := takeover{events: make(chan string, 8)}
		outer := wrapper{inner, make(chan error, 1)}
		l := looptest.Start(t, loop.Config{Backend: kind})
		server, err := transport.Listen(l, "127.0.0.1:0", codec.NewHandler(codec.Line{}, outer), transport.Config{})
		require.NoError(t, err)
		peer, err := net.Dial("tcp", server.Addr().String())
		require.NoError(t, err)
		_, err = peer.Write([]byte("half a fr"))
		require.NoError(t, err)
		require.NoError(t, peer.Close())
		assert.ErrorIs(t, looptest.Await(t, outer.closed), codec.ErrIncomplete)
		assert.Empty(t, inner.events)
	})
}
