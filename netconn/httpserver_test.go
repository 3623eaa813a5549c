package netconn_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/netconn"
)

// A site is an HTTPServer whose handler describes each request.
type site struct {
	rig
	server    *http.Server
	web       *netconn.HTTPServer
	clientTLS *tls.Config // or nil
	served    <-chan error
	conns     chan net.Conn
	states    chan http.ConnState
}

type serial struct{}

func describe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s%s conn=%v tls=%v", r.Proto, r.URL.Path, body, r.Context().Value(serial{}), r.TLS != nil && r.TLS.HandshakeComplete)
}

func eachSite(t *testing.T, adjust func(*http.Server), body func(t *testing.T, s *site)) {
	serverTLS, clientTLS := tlsConfigs(t)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, scheme := range []string{"http", "https"} {
			t.Run(scheme, func(t *testing.T) {
				s := &site{rig: newRig(t, kind, "127.0.0.1:0", netconn.Config{}), conns: make(chan net.Conn, 1000), states: make(chan http.ConnState, 10_000)}
				var count atomic.Int32
				s.server = &http.Server{
					Handler: http.HandlerFunc(describe), TLSConfig: serverTLS, ReadHeaderTimeout: looptest.Patience,
					ConnState: func(_ net.Conn, state http.ConnState) { s.states <- state },
					ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
						s.conns <- conn
						return context.WithValue(ctx, serial{}, count.Add(1))
					},
				}
				if adjust != nil {
					adjust(s.server)
				}
				s.web = netconn.NewHTTPServer(s.server)
				s.web.SleepAtOnce()
				if scheme == "https" {
					s.clientTLS, s.served = clientTLS, background(func() error { return s.web.ServeTLS(s.listener, "", "") })
				} else {
					s.served = background(func() error { return s.web.Serve(s.listener) })
				}
				defer s.server.Close()
				body(t, s)
			})
		}
	})
}

// A visitor is one client connection of a site.
type visitor struct {
	net.Conn
	responses *bufio.Reader
	served    *netconn.Conn
	tail      string // of each description
}

// visit returns after a first request, once the connection is asleep.
func (s *site) visit(t *testing.T) *visitor {
	v := &visitor{Conn: s.dial(t)}
	if s.clientTLS != nil {
		v.Conn = tls.Client(v.Conn, s.clientTLS)
	}
	v.responses = bufio.NewReader(v)
	send(t, v, get("/first"))
	v.tail = strings.TrimPrefix(v.response(t), "HTTP/1.1 /first")
	require.Contains(t, v.tail, fmt.Sprint("tls=", s.clientTLS != nil))
	conn := looptest.Await(t, s.conns)
	if s.clientTLS != nil {
		conn = conn.(*tls.Conn).NetConn()
	}
	v.served = conn.(*netconn.Conn)
	v.awaitSleep(t)
	return v
}

func (v *visitor) awaitSleep(t *testing.T) {
	looptest.Until(t, "the connection sleeps", func() bool { return v.served.Asleep() })
}

func get(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: x\r\n\r\n" }

func (v *visitor) response(t *testing.T) string {
	response, err := http.ReadResponse(v.responses, nil)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return string(body)
}

func (v *visitor) expect(t *testing.T, what string) {
	t.Helper()
	require.Equal(t, "HTTP/1.1 "+what+v.tail, v.response(t))
}

func (s *site) expectStates(t *testing.T, want ...http.ConnState) {
	t.Helper()
	for _, state := range want {
		require.Equal(t, state, looptest.Await(t, s.states))
	}
	assert.Empty(t, s.states)
}

func TestHooksSeeOneConnection(t *testing.T) {
	eachSite(t, nil, func(t *testing.T, s *site) {
		v := s.visit(t)
		s.expectStates(t, http.StateNew, http.StateActive, http.StateIdle)
		send(t, v, "POST /second HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\n+body")
		v.expect(t, "/second+body")
		v.awaitSleep(t)
		s.expectStates(t, http.StateActive, http.StateIdle)

		send(t, v, "\r\n"+get("/third")) // as some clients end a POST
		v.expect(t, "/third")
		require.NoError(t, v.Close())
		s.expectStates(t, http.StateActive, http.StateIdle, http.StateClosed)
		assert.Empty(t, s.conns)
	})
}

// Each cut leaves net/http holding the start of a request at the moment when it could sleep.
func TestPipelinedRequestSurvivesAnyCut(t *testing.T) {
	eachSite(t, nil, func(t *testing.T, s *site) {
		next := get("/next")
		for cut := range len(next) {
			v := s.visit(t)
			send(t, v, get("/ahead")+next[:cut])
			v.expect(t, "/ahead")
			looptest.Until(t, "the server wants more", func() bool { return v.served.Asleep() || v.served.AwaitsInput(1) })
			send(t, v, next[cut:])
			v.expect(t, "/next")
		}
	})
}

func TestNoRequestIsLostInFallingAsleep(t *testing.T) {
	eachSite(t, nil, func(t *testing.T, s *site) {
		random := rand.New(rand.NewPCG(1, 2))
		v := s.visit(t)
		for i := range 500 {
			request := get(fmt.Sprint("/", i))
			cut := random.IntN(len(request))
			send(t, v, request[:cut])
			send(t, v, request[cut:])
			v.expect(t, fmt.Sprint("/", i))
		}
	})
}

func TestTimeoutsReachASleepingConnection(t *testing.T) {
	const short = 100 * time.Millisecond
	t.Run("idle", func(t *testing.T) {
		eachSite(t, func(server *http.Server) { server.IdleTimeout = short }, func(t *testing.T, s *site) {
			var conn net.Conn = s.dial(t)
			if s.clientTLS != nil {
				conn = tls.Client(conn, s.clientTLS)
			}
			start := time.Now()
			send(t, conn, get("/only"))
			assert.Contains(t, readAll(t, conn), "/only")
			assert.GreaterOrEqual(t, time.Since(start), short)
			s.expectStates(t, http.StateNew, http.StateActive, http.StateIdle, http.StateClosed)
		})
	})
	t.Run("header", func(t *testing.T) {
		eachSite(t, func(server *http.Server) { server.ReadHeaderTimeout = time.Hour }, func(t *testing.T, s *site) {
			v := s.visit(t)
			assert.Zero(t, v.served.TimeToRead())
			send(t, v, "GET /slow HTTP/1.1\r\n")
			looptest.Until(t, "the header is timed", func() bool { return v.served.TimeToRead() > time.Hour-looptest.Patience })
		})
	})
}

func TestStoppingClosesSleepingConnections(t *testing.T) {
	for name, stop := range map[string]func(*site) error{
		"Close":    func(s *site) error { return s.server.Close() },
		"Shutdown": func(s *site) error { return s.server.Shutdown(context.Background()) },
	} {
		t.Run(name, func(t *testing.T) {
			eachSite(t, nil, func(t *testing.T, s *site) {
				v := s.visit(t)
				require.NoError(t, stop(s))
				s.expectStates(t, http.StateNew, http.StateActive, http.StateIdle, http.StateClosed)
				assert.Empty(t, readAll(t, v))
				assert.ErrorIs(t, looptest.Await(t, s.served), http.ErrServerClosed)
				require.NoError(t, v.Close())
				assert.NoError(t, s.loop.Shutdown(looptest.Context(t)))
			})
		})
	}
}

func TestUserClosesASleepingConnection(t *testing.T) {
	eachSite(t, nil, func(t *testing.T, s *site) {
		require.NoError(t, s.visit(t).served.Close())
		s.expectStates(t, http.StateNew, http.StateActive, http.StateIdle, http.StateClosed)
	})
}

func TestHTTP2BesideSleepingConnections(t *testing.T) {
	all := new(http.Protocols)
	all.SetHTTP1(true)
	all.SetHTTP2(true)
	all.SetUnencryptedHTTP2(true)
	eachSite(t, func(server *http.Server) { server.Protocols = all }, func(t *testing.T, s *site) {
		v := s.visit(t)
		only, url := *all, "http://"
		if only.SetHTTP1(false); s.clientTLS != nil {
			url = "https://"
		}
		client := &http.Client{Transport: &http.Transport{Protocols: &only, TLSClientConfig: s.clientTLS.Clone()}}
		defer client.CloseIdleConnections()
		for _, size := range []int{0, 4 << 10, 4 << 10, 100_000} {
			body := strings.Repeat("x", size)
			got, err := fetch(client, url+s.listener.Addr().String()+"/", body)
			require.NoError(t, err)
			assert.True(t, fmt.Sprintf("HTTP/2.0 /%s conn=2 tls=%v", body, s.clientTLS != nil) == got, "the answer to %d bytes differs", size)
		}
		send(t, v, get("/again"))
		v.expect(t, "/again")
	})
}

func fetch(client *http.Client, url, body string) (string, error) {
	response, err := client.Post(url, "text/plain", strings.NewReader(body)) // which is never retried
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func TestHijackAndDetachAfterSleep(t *testing.T) {
	upgrade := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/upgrade" {
			describe(w, r)
			return
		}
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			early, _ := buffered.Peek(buffered.Reader.Buffered())
			assert.NoError(t, netconn.Detach(conn, early, echo, nil))
		}
	}
	eachSite(t, func(server *http.Server) { server.Handler = http.HandlerFunc(upgrade) }, func(t *testing.T, s *site) {
		v, want := s.visit(t), string(pattern(10_000))
		send(t, v, get("/upgrade")+want)
		require.NoError(t, v.Conn.(stream).CloseWrite())
		assert.True(t, want == readAll(t, v), "the stream differs")
	})
}

// A logBook passes on each line of a log.
type logBook chan string

func (b logBook) Write(p []byte) (int, error) {
	b <- string(p)
	return len(p), nil
}

func TestFailedHandshakesAreReported(t *testing.T) {
	serverTLS, clientTLS := tlsConfigs(t)
	serverTLS.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { panic("no such site") }
	eachRig(t, func(t *testing.T, r rig) {
		book := make(logBook, 10)
		server := &http.Server{TLSConfig: serverTLS, ErrorLog: log.New(book, "", 0), ReadHeaderTimeout: looptest.Patience}
		web := netconn.NewHTTPServer(server)
		go func() { _ = web.ServeTLS(r.listener, "", "") }()
		defer server.Close()

		plain := r.dial(t)
		send(t, plain, get("/"))
		assert.Contains(t, readAll(t, plain), "400 Bad Request")
		assert.Contains(t, looptest.Await(t, book), "client sent an HTTP request to an HTTPS server")

		assert.Error(t, tls.Client(r.dial(t), clientTLS).Handshake())
		assert.Contains(t, looptest.Await(t, book), "no such site")
		assert.Error(t, netconn.NewHTTPServer(new(http.Server)).ServeTLS(r.listener, "", ""), "it has no certificate")
	})
}

func TestRestartsLoseNoRequest(t *testing.T) {
	looptest.NeedUnix(t, "it copies a listener")
	eachRig(t, func(t *testing.T, r rig) {
		url, listener := "http://"+r.listener.Addr().String(), r.listener
		start := func(l *netconn.Listener, answered *atomic.Int32) *netconn.HTTPServer {
			web := netconn.NewHTTPServer(&http.Server{ReadHeaderTimeout: looptest.Patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				describe(w, r)
				answered.Add(1)
			})})
			go func() { _ = web.Serve(l) }()
			return web
		}
		var clients sync.WaitGroup
		var stop atomic.Bool
		for i := range 8 {
			client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
			clients.Go(func() {
				defer client.CloseIdleConnections()
				for !stop.Load() {
					if _, err := fetch(client, url, "body"); !assert.NoError(t, err) {
						return
					}
				}
			})
		}
		var old *netconn.HTTPServer
		for range 10 {
			answered := new(atomic.Int32)
			web := start(listener, answered)
			if old != nil {
				assert.NoError(t, old.Shutdown(looptest.Context(t)))
			}
			looptest.Until(t, "the successor serves", func() bool { return answered.Load() > 20 })
			inherited, err := listener.Server().Listener()
			require.NoError(t, err)
			old = web
			listener, err = netconn.Serve(r.loop, inherited, netconn.Config{})
			require.NoError(t, err)
		}
		last := start(listener, new(atomic.Int32))
		assert.NoError(t, old.Shutdown(looptest.Context(t)))
		stop.Store(true)
		clients.Wait()
		assert.NoError(t, last.Shutdown(looptest.Context(t)))
	})
}
