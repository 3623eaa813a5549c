// Starttls is the front of a mail server: it speaks enough SMTP to move a connection to TLS.
package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

const maxCommand = 510 // and its CRLF, by RFC 5321

func main() {
	loadTLS := example.TLSFlags()
	listen := func(loops loop.Set, addr string) (net.Addr, error) {
		config, err := loadTLS()
		if err != nil {
			return nil, err
		}
		handler := codec.NewHandler(codec.Line{MaxFrame: maxCommand}, frontEnd{tls: config})
		return example.Serve(loops, addr, handler, transport.Config{Options: transport.Options{ReadTimeout: 5 * time.Minute}})
	}
	example.Main(example.Program{Addr: "tcp://127.0.0.1:2525", Listen: listen})
}

type frontEnd struct {
	transport.BaseHandler
	tls *tls.Config
}

func reply(c *transport.Conn, text string) { fmt.Fprint(c, text, "\r\n") }

func (frontEnd) OnOpen(c *transport.Conn) { reply(c, "220 localhost ESMTP") }

func (f frontEnd) OnFrame(c *transport.Conn, line []byte) {
	verb, argument, _ := strings.Cut(strings.Join(strings.Fields(string(line)), " "), " ")
	_, secure := c.TLS()
	switch verb = strings.ToUpper(verb); {
	case verb == "EHLO" && !secure:
		reply(c, "250-localhost\r\n250 STARTTLS")
	case verb == "EHLO", verb == "HELO":
		reply(c, "250 localhost")
	case verb == "STARTTLS" && secure:
		reply(c, "503 TLS is already in use")
	case verb == "STARTTLS" && argument != "":
		reply(c, "501 STARTTLS takes no argument")
	case verb == "STARTTLS":
		// The reply leaves as plaintext. Whatever came behind this line goes to the handshake,
		// so a command that was slipped in there ends the connection instead of being obeyed.
		reply(c, "220 Ready to start TLS")
		if err := c.StartTLS(transport.TLSServer, f.tls, nil); err != nil {
			c.AbortWithError(err)
		}
	case verb == "NOOP", verb == "RSET":
		reply(c, "250 OK")
	case verb == "QUIT":
		reply(c, "221 Bye")
		_ = c.Close() // it is open, or it would get no frame
	default:
		reply(c, "502 Command not implemented")
	}
}

func (frontEnd) OnDrain(c *transport.Conn) {
	reply(c, "421 localhost is shutting down")
	c.CloseWhenDone()
}
