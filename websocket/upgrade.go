package websocket

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// Upgrade answers the request, moves its connection to a loop, and returns it once
// OnOpen has run there with the given state. Headers already set on w, such as
// cookies, are part of the answer. The HTTP handler should then return.
//
// After an error the client has been answered, and no callback follows. Upgrade waits
// for the loop, and is goroutine-safe.
func (s *Server) Upgrade(w http.ResponseWriter, r *http.Request, state any) (*Conn, error) {
	if status, problem := s.checkRequest(w.Header(), r); status != 0 {
		return nil, s.refuse(w, status, problem)
	}
	if !s.enter() {
		return nil, s.refuse(w, http.StatusServiceUnavailable, "the server is shutting down")
	}
	c, response := s.negotiate(w.Header(), r.Header)
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		s.leave()
		return nil, s.refuse(w, http.StatusInternalServerError, "the connection cannot be hijacked: "+err.Error())
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // it reads nothing more
	opened := make(chan struct{})
	err = s.takeOver(c, conn, early, func(raw *transport.Conn) {
		defer close(opened)
		s.open(c, raw, response, state)
	})
	if err != nil {
		s.leave()
		s.countRefusal()
		return nil, fmt.Errorf("websocket: moving the connection to a loop: %w", err)
	}
	<-opened
	return c, nil
}

// checkRequest returns the status and the reason for refusing r, or else zero.
func (s *Server) checkRequest(answer http.Header, r *http.Request) (status int, problem string) {
	key, badKey := base64.StdEncoding.DecodeString(r.Header.Get(keyHeader))
	switch {
	case r.ProtoMajor != 1 || r.ProtoMinor < 1:
		return http.StatusHTTPVersionNotSupported, "WebSocket needs HTTP/1.1"
	case !namesUpgrade(r.Header):
		answer.Set("Connection", "Upgrade")
		answer.Set("Upgrade", "websocket")
		return http.StatusUpgradeRequired, `the request needs "Connection: Upgrade" and "Upgrade: websocket"`
	case r.Method != http.MethodGet:
		answer.Set("Allow", http.MethodGet)
		return http.StatusMethodNotAllowed, "the method must be GET"
	case r.Header.Get(versionHeader) != version:
		answer.Set(versionHeader, version)
		return http.StatusUpgradeRequired, "Sec-WebSocket-Version must be " + version
	case badKey != nil || len(key) != keySize || len(r.Header[keyHeader]) != 1:
		return http.StatusBadRequest, "Sec-WebSocket-Key must be 16 bytes in base64, given once"
	case r.ContentLength != 0:
		return http.StatusBadRequest, "the request must have no body"
	case !s.origins.allows(r):
		return http.StatusForbidden, fmt.Sprintf("origin %.100q is not allowed on host %.100q", r.Header.Get("Origin"), r.Host)
	case s.loops.Loops()[0].State() != loop.Running:
		return http.StatusServiceUnavailable, "the server is shutting down"
	default:
		return 0, ""
	}
}

func (s *Server) refuse(w http.ResponseWriter, status int, problem string) error {
	s.countRefusal()
	err := fmt.Errorf("%w: %s", ErrHandshake, problem)
	http.Error(w, err.Error(), status)
	return err
}

func (s *Server) countRefusal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refused++
}

// negotiate returns a connection that is not open yet, and the response to send on it.
func (s *Server) negotiate(extra, request http.Header) (*Conn, []byte) {
	response := bytes.NewBuffer(make([]byte, 0, 256))
	response.WriteString("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
	add := func(name, value string) { response.WriteString(name + ": " + value + "\r\n") }
	add("Sec-WebSocket-Accept", acceptFor(request.Get(keyHeader)))

	chosen := s.config.firstSubprotocolIn(request)
	if chosen >= 0 {
		add("Sec-WebSocket-Protocol", s.config.Subprotocols[chosen])
	}
	agreed, answer := s.config.Compression.acceptOffer(request)
	if agreed.compresses() {
		add("Sec-WebSocket-Extensions", answer)
	}
	_ = extra.WriteSubset(response, handshakeHeaders) // a Buffer does not fail
	response.WriteString("\r\n")
	return newConn(agreed, chosen), response.Bytes()
}

// open answers from the loop, so that the client cannot be ahead of OnOpen, and the
// first messages leave with the response.
func (s *Server) open(c *Conn, raw *transport.Conn, response []byte, state any) {
	raw.SetKeepReading(s.config.KeepReading)
	raw.SetState(state)
	_, _ = raw.Write(response) // if it fails, OnClose follows
	h, stage := s.homeOn(raw.Loop())
	c.open(raw, h)
	c.stop(stage)
}
