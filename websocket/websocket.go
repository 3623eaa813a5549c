// Package websocket is a WebSocket server and client on event loops: RFC 6455, with
// the permessage-deflate extension of RFC 7692.
//
// A [Server] upgrades requests from inside an ordinary http.Handler, and [Dial]
// opens a client. Either way the connection then lives on a loop, with no goroutine
// and no buffer of its own, and a [Handler] receives its whole messages.
package websocket

// A Kind is the type of a message.
type Kind uint8

// The kinds of message. Text is always valid UTF-8.
const (
	Text   = Kind(opText)
	Binary = Kind(opBinary)
)

// A Handler receives a connection's events, on the connection's loop. One that
// serves several loops is called from all of them, and none of its methods may
// block. A panic closes that connection only, with [InternalError].
//
// It can also implement [WritabilityHandler] and [PongHandler].
type Handler interface {
	// OnOpen is the first event.
	OnOpen(c *Conn)
	// OnMessage receives one whole message, valid only until it returns.
	OnMessage(c *Conn, kind Kind, message []byte)
	// OnClose is the last event, and follows every OnOpen exactly once. The cause
	// is always a [*CloseError].
	OnClose(c *Conn, cause error)
}

// A WritabilityHandler learns when output passes the high watermark, and when it
// has fallen back to the low one.
type WritabilityHandler interface {
	OnWritability(c *Conn, writable bool)
}

// A PongHandler receives pongs, other than those that answer the heartbeat.
type PongHandler interface {
	// OnPong's payload is valid only until it returns.
	OnPong(c *Conn, payload []byte)
}

// BaseHandler is a [Handler] that discards its messages. Embed it, and write only
// the methods that you need.
type BaseHandler struct{}

// OnOpen does nothing. It is goroutine-safe.
func (BaseHandler) OnOpen(*Conn) {}

// OnMessage does nothing. It is goroutine-safe.
func (BaseHandler) OnMessage(*Conn, Kind, []byte) {}

// OnClose does nothing. It is goroutine-safe.
func (BaseHandler) OnClose(*Conn, error) {}

// HandlerFunc is a [Handler] that has only OnMessage.
type HandlerFunc func(c *Conn, kind Kind, message []byte)

// OnOpen does nothing. It is goroutine-safe.
func (HandlerFunc) OnOpen(*Conn) {}

// OnMessage calls f. It is goroutine-safe if f is.
func (f HandlerFunc) OnMessage(c *Conn, kind Kind, message []byte) { f(c, kind, message) }

// OnClose does nothing. It is goroutine-safe.
func (HandlerFunc) OnClose(*Conn, error) {}
