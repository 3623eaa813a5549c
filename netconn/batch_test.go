package netconn_test

import (
	"bufio"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/netconn"
)

// Each handler holds the loop, so the client gets only what the handler's goroutine sends.
func TestOnlyAFinishedResponseIsLeftToTheLoop(t *testing.T) {
	eachRig(t, func(t *testing.T, r rig) {
		conns, held := make(chan net.Conn, 10), make(chan func(), 1)
		server := &http.Server{
			ReadHeaderTimeout: looptest.Patience,
			ConnState: func(conn net.Conn, state http.ConnState) {
				if state == http.StateIdle {
					conns <- conn
				}
			},
			Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				held <- looptest.Block(t, r.loop)
				w.Header().Set("Content-Length", "2")
				if _, _ = w.Write([]byte("ok")); request.URL.Path == "/flush" {
					assert.NoError(t, http.NewResponseController(w).Flush())
				}
			}),
		}
		web := netconn.NewHTTPServer(server)
		web.NeverSleepAgain()
		r.listener.Crowd()
		go func() { _ = web.Serve(r.listener) }()
		peer := r.dial(t)
		v := &visitor{Conn: peer, responses: bufio.NewReader(peer)}
		for i := range 3 {
			send(t, v, get("/flush"))
			require.Equal(t, "ok", v.response(t))
			looptest.Await(t, held)()
			v.served = looptest.Await(t, conns).(*netconn.Conn)
			if i == 0 {
				v.awaitSleep(t)
			} else {
				looptest.Until(t, "it awaits a request", func() bool { return v.served.AwaitsInput(1) })
			}
		}

		send(t, v, get("/"))
		release := looptest.Await(t, held)
		looptest.Await(t, conns)
		require.Positive(t, v.served.Transport().Unsent())
		stopped := waiting(t, "awaitBatch", func() error { return server.Shutdown(looptest.Context(t)) })
		release()
		require.NoError(t, looptest.Await(t, stopped))
		v.served.Transport().Abort() // as an exit would
		assert.Equal(t, "ok", v.response(t))
	})
}
