package websocket

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// DialConfig configures a client. The zero value works.
type DialConfig struct {
	Options
	// Header is added to the request, for an origin, cookies or credentials. A Host in
	// it replaces that of the URL.
	Header http.Header
	// Transport configures the connection, and gives it its first state. Its TLS is
	// used for wss:// only, and its Timeout (30 s) covers the handshake too.
	Transport transport.DialConfig
}

// Dial connects to a ws:// or wss:// URL on l, and never blocks. A user and password
// in the URL are sent as basic authentication. ctx can cancel it until it completes.
//
// Unless Dial returns an error, done is called exactly once, on l: with the connection
// just after its OnOpen, or with an error and no other callback. If the server has
// answered, done gets the response too, with as much of a refusal's body as came with it.
// Dial is goroutine-safe.
func Dial(ctx context.Context, l *loop.Loop, address string, handler Handler, config DialConfig, done func(*Conn, *http.Response, error)) error {
	switch {
	case l == nil:
		return errors.New("websocket: a client needs a loop")
	case handler == nil:
		return errNilHandler
	case done == nil:
		return loop.ErrNilTask
	}
	u, err := parseURL(address)
	if err = cmp.Or(err, config.complete()); err != nil {
		return err
	}
	d := &dialer{ctx: ctx, done: done, home: &home{loop: l, handler: handler, options: new(config.Options)}}
	if d.request, err = config.newRequest(u); err != nil {
		return err
	}
	connection, port := config.Transport, "80"
	if connection.TLS = nil; u.Scheme == "wss" {
		connection.TLS, port = cmp.Or(config.Transport.TLS.Clone(), new(tls.Config)), "443"
		connection.TLS.NextProtos = []string{"http/1.1"}
	}
	d.began, d.timeout = l.Now(), cmp.Or(connection.Timeout, 30*time.Second)
	return transport.Dial(ctx, l, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), d, connection, func(_ *transport.Conn, err error) {
		if err != nil {
			done(nil, nil, err)
		}
	})
}

// DialWait is Dial for a goroutine that can wait for the result. It is goroutine-safe,
// and on any loop's goroutine returns loop.ErrWouldBlock.
func DialWait(ctx context.Context, l *loop.Loop, address string, handler Handler, config DialConfig) (conn *Conn, response *http.Response, err error) {
	if loop.OnAnyLoop() {
		return nil, nil, loop.ErrWouldBlock
	}
	finished := make(chan struct{})
	if err := Dial(ctx, l, address, handler, config, func(c *Conn, r *http.Response, dialErr error) {
		conn, response, err = c, r, dialErr
		close(finished)
	}); err != nil {
		return nil, nil, err
	}
	<-finished
	return conn, response, err
}

// parseURL keeps the address out of its errors, since it may hold a password.
func parseURL(address string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(address))
	switch {
	case err != nil && strings.Contains(address, "@"): // the library would quote a part of it
		return nil, fmt.Errorf("%w: want ws://USER:PASSWORD@HOST:PORT/PATH, with any / ? # or %% in the password escaped", transport.ErrBadAddress)
	case err != nil:
		return nil, fmt.Errorf("%w: want ws://HOST:PORT/PATH: %w", transport.ErrBadAddress, errors.Unwrap(err))
	case u.Scheme != "ws" && u.Scheme != "wss" || u.Hostname() == "":
		return nil, fmt.Errorf("%w: the URL must begin with ws://HOST or wss://HOST", transport.ErrBadAddress)
	case u.Fragment != "":
		return nil, fmt.Errorf("%w: a WebSocket URL has no fragment; write # as %%23", transport.ErrBadAddress)
	default:
		return u, nil
	}
}

func (config *DialConfig) newRequest(u *url.URL) (*http.Request, error) {
	r := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{}}
	for name, values := range config.Header {
		if handshakeHeaders[http.CanonicalHeaderKey(name)] {
			return nil, fmt.Errorf("websocket: header %q is the handshake's own; see Subprotocols and Compression", name)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return nil, fmt.Errorf("websocket: header %q has a character that HTTP does not allow", name)
			}
			r.Header.Add(name, value)
		}
	}
	if r.Host = r.Header.Get("Host"); !httpguts.ValidHostHeader(r.Host) {
		return nil, fmt.Errorf("websocket: %q is not a host", r.Host)
	}
	if password, _ := u.User.Password(); u.User != nil && r.Header.Get("Authorization") == "" {
		r.SetBasicAuth(u.User.Username(), password)
	}
	var key [keySize]byte
	rand.Read(key[:])
	r.Header.Set(keyHeader, base64.StdEncoding.EncodeToString(key[:]))
	r.Header.Set(versionHeader, version)
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", "websocket")
	if len(config.Subprotocols) > 0 {
		r.Header.Set(protocolHeader, strings.Join(config.Subprotocols, ", "))
	}
	if config.Compression != CompressNothing {
		r.Header.Set(extensionsHeader, config.Compression.offer())
	}
	return r, nil
}
