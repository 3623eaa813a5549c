package transport

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// A TLSRole is the side that a connection takes in a TLS handshake.
type TLSRole uint8

const (
	// TLSAuto makes an accepted connection a server, and a dialled one a client. An adopted
	// one is a server if its configuration has a certificate, and nothing that only a client
	// would use.
	TLSAuto TLSRole = iota
	// TLSClient sends the first message.
	TLSClient
	// TLSServer answers it.
	TLSServer
)

var errHasTLS = errors.New("transport: the connection already uses TLS")

// resolve returns TLSClient or TLSServer, or why config cannot work.
func (r TLSRole) resolve(config *tls.Config, origin origin) (TLSRole, error) {
	if config == nil {
		return r, errors.New("transport: the TLS configuration is nil")
	}
	hasCertificate := len(config.Certificates) > 0 || config.GetCertificate != nil || config.GetConfigForClient != nil
	checksServers := config.ServerName != "" || config.InsecureSkipVerify || config.RootCAs != nil && config.ClientAuth == tls.NoClientCert
	if r == TLSAuto {
		if r = TLSClient; origin == accepted || origin == adopted && hasCertificate && !checksServers {
			r = TLSServer
		}
	}
	switch {
	case r > TLSServer:
		return r, fmt.Errorf("transport: unknown TLS role %d", r)
	case r == TLSServer && !hasCertificate:
		return r, errors.New("transport: the TLS configuration has no certificate")
	case r == TLSClient && config.Renegotiation != tls.RenegotiateNever:
		return r, fmt.Errorf("transport: tls.Config.Renegotiation would hold the loop; use crypto/tls on netconn: %w", errors.ErrUnsupported)
	}
	return r, nil
}

// StartTLS begins a handshake in the middle of a stream. Earlier writes leave as plaintext,
// and later ones wait to be encrypted. Input that is unconsumed, also by the OnData that makes
// this call, goes to the handshake and never to the handler, so call it last in OnData.
//
// If the handshake succeeds, done, which may be nil, is called on the loop before any more
// input. If it fails, the connection closes with the cause. StartTLS is not goroutine-safe: call
// it on the loop.
func (c *Conn) StartTLS(role TLSRole, config *tls.Config, done func()) error {
	c.mustBeOnLoop("StartTLS")
	role, err := role.resolve(config, c.home.origin)
	if err == nil {
		err = c.checkPlain()
	}
	if err == nil {
		c.beginTLS(role, config, done)
	}
	return err
}

// TakeOverTLS moves a finished handshake onto the loop. It is for an adapter, such as netconn,
// whose net.Conn has carried this connection's bytes for session, and must from now on pass
// its Read and Write to pipe. Unconsumed input is taken for ciphertext, and follows plaintext,
// which the adapter's user had read ahead. Nobody else may use session again.
//
// It is not goroutine-safe: call it on the loop.
func (c *Conn) TakeOverTLS(session *tls.Conn, plaintext []byte) (pipe net.Conn, err error) {
	c.mustBeOnLoop("TakeOverTLS")
	if err := c.checkPlain(); err != nil {
		return nil, err
	}
	if !session.ConnectionState().HandshakeComplete {
		return nil, errors.New("transport: the TLS handshake has not finished")
	}
	t := c.addTLS(nil)
	t.tls, t.readAhead = session, append([]byte(nil), plaintext...)
	t.establish()
	return (*tlsPipe)(t), nil
}

func (c *Conn) checkPlain() error {
	if _, has := c.layer().(*tlsLayer); has {
		return errHasTLS
	}
	if c.status().write > writeEnding {
		return net.ErrClosed
	}
	return nil
}

func (c *Conn) isShakingHands() bool {
	t, ok := c.layer().(*tlsLayer)
	return ok && t.handshake != nil
}

// beginTLS needs a resolved role.
func (c *Conn) beginTLS(role TLSRole, config *tls.Config, done func()) {
	t := c.addTLS(newHandshake(c, role, done))
	if role == TLSServer {
		t.tls = tls.Server((*tlsPipe)(t), config)
		return
	}
	if config.ServerName == "" {
		config = config.Clone()
		config.ServerName = c.home.host
	}
	t.tls = tls.Client((*tlsPipe)(t), config)
}

// TLS returns the negotiated state, such as the ALPN protocol, server name and peer
// certificates, and whether the connection uses TLS. During a handshake the state is zero.
// It is goroutine-safe.
func (c *Conn) TLS() (state tls.ConnectionState, usesTLS bool) {
	c.mu.Lock()
	t, usesTLS := c.layer().(*tlsLayer)
	established := usesTLS && t.established
	c.mu.Unlock()
	if established { // or else asking would wait for the handshake
		state = t.tls.ConnectionState()
	}
	return state, usesTLS
}
