package client

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// A session is a connection that has been through whatever precedes a kind's requests.
type session struct {
	io.ReadWriter // raw, or the TLS on top of it
	raw           net.Conn
	tls           *tlsClient
}

// proxyHeader names addresses that are reserved for documentation.
const proxyHeader = "PROXY TCP4 192.0.2.1 192.0.2.2 40000 443\r\n"

func open(kind workload.Kind, address string) (*session, error) {
	conn, err := wire.Dial(address)
	if err != nil {
		return nil, err
	}
	s := &session{ReadWriter: conn, raw: conn}
	if err := s.negotiate(kind); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return s, nil
}

func (s *session) negotiate(kind workload.Kind) (err error) {
	switch kind {
	case workload.ProxiedEcho:
		_, err = io.WriteString(s, proxyHeader)
	case workload.StartTLSEcho:
		err = wire.EchoOnce(s, []byte{wire.StartTLS})
	}
	if err == nil && (kind.Secure() || kind == workload.StartTLSEcho) {
		if s.tls, err = handshake(s.raw); err == nil {
			s.ReadWriter = s.tls.session
		}
	}
	if err == nil && kind.In(workload.WSEcho, workload.WSSEcho, workload.WSBroadcast) {
		_, err = s.upgrade()
	}
	return err
}

// openAll opens the job's connections, and has each join the audience if there is one.
func openAll(job workload.Job) ([]*session, error) {
	sessions := make([]*session, job.Conns)
	for i := range sessions {
		address, greeting := job.Server.Addr, []byte{wire.Join}
		if i == 0 {
			address, greeting[0] = cmp.Or(job.Server.SideAddr, address), wire.JoinFirst
		}
		s, err := open(job.Kind, address)
		switch {
		case err != nil:
		case job.Kind == workload.WSBroadcast:
			err = s.exchange(frames(binaryFrame, greeting))
		case job.Kind.Broadcasts():
			err = wire.EchoOnce(s, greeting)
		}
		if err != nil {
			return nil, fmt.Errorf("connection %d: %w", i, err)
		}
		sessions[i] = s
	}
	return sessions, nil
}

func (s *session) exchange(e exchange) error {
	const fits = 16 * metric.KiB // in any socket's buffers
	if len(e.request) > fits {
		// The server may wait for us to read before it reads on. If the write fails, so does the read.
		go func() { _, _ = s.Write(e.request) }()
		return wire.Expect(s, e.reply)
	}
	if _, err := s.Write(e.request); err != nil {
		return err
	}
	return wire.Expect(s, e.reply)
}

// ask sends an HTTP request, and returns the bytes of a response with the given status.
func (s *session) ask(request []byte, status int) ([]byte, error) {
	if _, err := s.Write(request); err != nil {
		return nil, err
	}
	var received bytes.Buffer
	response, err := http.ReadResponse(bufio.NewReader(io.TeeReader(s, &received)), nil)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != status {
		return nil, fmt.Errorf("%w: status %q in place of %d", wire.ErrWrongByte, response.Status, status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return received.Bytes(), err
}
