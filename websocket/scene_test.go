package websocket_test

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/netutil"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/certtest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
	"github.com/fairloop/fairloop/transport"
	"github.com/fairloop/fairloop/websocket"
)

// A recorder reports opens, pongs and closes, and by default echoes.
type recorder struct {
	onMessage websocket.HandlerFunc
	opened    chan *websocket.Conn
	pongs     chan string
	closed    chan *websocket.CloseError
}

func newRecorder(onMessage websocket.HandlerFunc) *recorder {
	if onMessage == nil {
		onMessage = echo
	}
	return &recorder{onMessage, make(chan *websocket.Conn, 1024), make(chan string, 16), make(chan *websocket.CloseError, 1024)}
}

func echo(c *websocket.Conn, kind websocket.Kind, message []byte) { _ = c.Send(kind, message) }

func into(messages chan<- string) websocket.HandlerFunc {
	return func(_ *websocket.Conn, _ websocket.Kind, message []byte) { messages <- string(message) }
}

func (r *recorder) OnOpen(c *websocket.Conn)                 { r.opened <- c }
func (r *recorder) OnPong(_ *websocket.Conn, payload []byte) { r.pongs <- string(payload) }
func (r *recorder) OnClose(_ *websocket.Conn, cause error)   { r.closed <- cause.(*websocket.CloseError) } //nolint:errorlint // it is promised unwrapped
func (r *recorder) OnMessage(c *websocket.Conn, kind websocket.Kind, message []byte) {
	r.onMessage(c, kind, message)
}

func (r *recorder) requireClosed(t *testing.T, code websocket.Code, cause error) (reason string) {
	t.Helper()
	closed := looptest.Await(t, r.closed)
	require.ErrorIs(t, closed, cause)
	require.Equal(t, code, closed.Code)
	return closed.Reason
}

// A route is one way for a connection to reach the server.
type route struct {
	name                     string
	onNet, wrapped           bool
	tlsInTransport, tlsOnTop bool
}

var routes = []route{
	{name: "netconn"},
	{name: "netconn with its own TLS", tlsInTransport: true},
	{name: "TLS on netconn", tlsOnTop: true},
	{name: "net", onNet: true},
	{name: "TLS on net", onNet: true, tlsOnTop: true},
	{name: "wrapper", onNet: true, wrapped: true},
}

type setup struct {
	websocket.Config
	route
	listener  transport.Config
	onMessage websocket.HandlerFunc
	front     func(*websocket.Server) http.Handler
	wrap      func(*recorder) websocket.Handler
	loops     int
}

// A scene is a running server, whose clock moves only in pass.
type scene struct {
	*recorder
	*websocket.Server
	t         *testing.T
	clock     looptest.Clock
	group     *loop.Group
	addr, url string
	clientTLS *tls.Config
}

func start(t *testing.T, kind backend.Kind, with setup) *scene {
	s := &scene{t: t, recorder: newRecorder(with.onMessage)}
	config := loop.GroupConfig{Loops: cmp.Or(with.loops, 1), Config: loop.Config{Backend: kind, SlowThreshold: -1, OnPanic: func(*loop.PanicError) {}}}
	config.Clock = s.clock.Now
	s.group = looptest.StartGroup(t, config)
	var handler websocket.Handler = s.recorder
	if with.wrap != nil {
		handler = with.wrap(s.recorder)
	}
	var err error
	s.Server, err = websocket.NewServer(s.group, handler, with.Config)
	require.NoError(t, err)

	listener := s.listen(with)
	if s.addr, s.url = listener.Addr().String(), "ws://"+listener.Addr().String(); s.clientTLS != nil {
		s.url = "wss://" + s.addr
	}
	server := &http.Server{Handler: s.Server}
	if with.front != nil {
		server.Handler = with.front(s.Server)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return s
}

func (s *scene) listen(with setup) (listener net.Listener) {
	var serverTLS *tls.Config
	if with.tlsInTransport || with.tlsOnTop {
		certificate, roots := certtest.New(s.t, "ws.test")
		serverTLS, s.clientTLS = &tls.Config{Certificates: []tls.Certificate{certificate}}, &tls.Config{RootCAs: roots, ServerName: "ws.test"}
	}
	if with.tlsInTransport {
		with.listener.TLS = serverTLS
	}
	var err error
	if with.onNet {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
	} else {
		listener, err = netconn.Listen(s.group, "127.0.0.1:0", netconn.Config{Config: with.listener})
	}
	require.NoError(s.t, err)
	if with.wrapped {
		listener = netutil.LimitListener(listener, 100)
	}
	if with.tlsOnTop {
		listener = tls.NewListener(listener, serverTLS)
	}
	return listener
}

func eachRoute(t *testing.T, with setup, body func(t *testing.T, s *scene)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, with.route = range routes {
			t.Run(with.name, func(t *testing.T) { body(t, start(t, kind, with)) })
		}
	})
}

func each(t *testing.T, with setup, body func(t *testing.T, s *scene)) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) { body(t, start(t, kind, with)) })
}

func (s *scene) loop() *loop.Loop { return s.group.Loops()[0] }

// pass also covers the tick by which a timeout may be late.
func (s *scene) pass(d time.Duration) { s.clock.Pass(s.t, s.loop(), d+20*time.Millisecond) }

// A peer is a client that sends whatever it is told to.
type peer struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

func (s *scene) connect() *peer {
	conn, err := net.Dial("tcp", s.addr)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(looptest.Patience)))
	if s.clientTLS != nil {
		conn = tls.Client(conn, s.clientTLS)
	}
	return &peer{conn, s.t, bufio.NewReader(conn)}
}

const (
	request = "GET /chat HTTP/1.1\r\nHost: ws.test\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
		"Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n"
	offerDeflate = "Sec-WebSocket-Extensions: permessage-deflate\r\n"
)

// open returns both ends of a new connection, with further header lines.
func (s *scene) open(headers ...string) (*peer, *websocket.Conn) {
	p := s.connect()
	head := request
	for _, line := range headers {
		head += line
	}
	p.send([]byte(head + "\r\n"))
	require.Equal(s.t, http.StatusSwitchingProtocols, p.response().StatusCode)
	return p, looptest.Await(s.t, s.opened)
}

func (p *peer) send(parts ...[]byte) {
	p.t.Helper()
	_, err := p.Write(slices.Concat(parts...))
	require.NoError(p.t, err)
}

func (p *peer) response() *http.Response {
	response, err := http.ReadResponse(p.reader, nil)
	require.NoError(p.t, err)
	return response
}

func (p *peer) next() ws.Frame {
	p.t.Helper()
	header, err := ws.ReadHeader(p.reader)
	require.NoError(p.t, err)
	f := ws.Frame{Header: header, Payload: make([]byte, header.Length)}
	_, err = io.ReadFull(p.reader, f.Payload)
	require.NoError(p.t, err)
	return f
}

func (p *peer) expect(op ws.OpCode, payload string) {
	p.t.Helper()
	f := p.next()
	require.Equal(p.t, op, f.Header.OpCode, "with %.40q", f.Payload)
	require.True(p.t, payload == string(f.Payload), "got %.40q of %d bytes", f.Payload, len(f.Payload))
}

// roundTrip shows that the server has handled all that was sent, and sent nothing else.
func (p *peer) roundTrip() {
	p.t.Helper()
	p.send(frame(ping, "sync"))
	p.expect(ws.OpPong, "sync")
}

func (p *peer) expectClose(code websocket.Code) (reason string) {
	p.t.Helper()
	f := p.next()
	require.Equal(p.t, ws.OpClose, f.Header.OpCode, "with %.40q", f.Payload)
	got, reason := ws.ParseCloseFrameData(f.Payload)
	require.EqualValues(p.t, code, cmp.Or(got, ws.StatusNoStatusRcvd), reason)
	return reason
}

func (p *peer) expectEnd() {
	p.t.Helper()
	rest, err := io.ReadAll(p.reader)
	require.NoError(p.t, err)
	assert.Empty(p.t, rest)
	_ = p.Close() // TLS may find the server gone
}

// First bytes of frames.
const (
	more, last          = 0x00, 0x80
	textBegins          = 0x01
	binaryBegins        = 0x02
	text, binary        = 0x81, 0x82
	closing, ping, pong = 0x88, 0x89, 0x8a
	deflated            = 0x40
)

// frame returns a client's frame.
func frame(first byte, payload string) []byte {
	encoded := ws.MustCompileFrame(ws.MaskFrame(ws.NewBinaryFrame([]byte(payload))))
	encoded[0] = first
	return encoded
}

func closeFrame(code websocket.Code, reason string) []byte {
	return frame(closing, string([]byte{byte(code >> 8), byte(code)})+reason)
}

func compress(t *testing.T, message string) string {
	var out bytes.Buffer
	w, err := flate.NewWriter(&out, flate.DefaultCompression)
	require.NoError(t, err)
	_, err = io.WriteString(w, message)
	require.NoError(t, err)
	require.NoError(t, w.Flush())
	return out.String()[:out.Len()-4]
}
