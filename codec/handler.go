package codec

import (
	"errors"
	"io"

	"github.com/fairloop/fairloop/internal/optional"
	"github.com/fairloop/fairloop/transport"
)

// A Handler is a transport.Handler that receives frames instead of bytes. It can
// implement the same optional interfaces. Embed transport.BaseHandler to leave out
// OnOpen and OnClose.
type Handler interface {
	OnOpen(c *transport.Conn)
	// OnFrame receives one frame, valid only until it returns.
	OnFrame(c *transport.Conn, frame []byte)
	// OnClose's cause can also be the decoder's error, or [ErrIncomplete].
	OnClose(c *transport.Conn, cause error)
}

// HandlerFunc is a Handler that has only OnFrame.
type HandlerFunc func(c *transport.Conn, frame []byte)

// OnOpen does nothing. It is goroutine-safe.
func (HandlerFunc) OnOpen(*transport.Conn) {}

// OnFrame calls f. It is goroutine-safe if f is.
func (f HandlerFunc) OnFrame(c *transport.Conn, frame []byte) { f(c, frame) }

// OnClose does nothing. It is goroutine-safe.
func (HandlerFunc) OnClose(*transport.Conn, error) {}

// NewHandler returns a transport.Handler that gives handler the frames that decoder
// finds, for any number of connections and loops. A bad frame closes its connection,
// after the output so far. Pause and Close take effect between frames, and the
// connection's State stays the user's.
//
// It panics if decoder fails on empty input, as a framing with an impossible field
// does, since no connection could work.
func NewHandler(decoder Decoder, handler Handler) transport.Handler {
	if _, _, err := decoder.Decode(nil, 0); err != nil {
		panic(err)
	}
	a := &adapter{decoder: decoder, handler: handler}
	switch decoder.(type) {
	case LengthField, Varint, Fixed: // they do not search
	default:
		a.searches = new(searches)
	}
	if eof, takesOver := optional.Find[transport.EOFHandler](handler); takesOver {
		return eofAdapter{a, eof}
	}
	return a
}

type adapter struct {
	decoder  Decoder
	handler  Handler
	searches *searches // or nil
}

func (a *adapter) OnOpen(c *transport.Conn) { a.handler.OnOpen(c) }

// OnData takes one frame at a time, so that the transport can stop between two.
func (a *adapter) OnData(c *transport.Conn, data []byte) int {
	searched := 0
	if a.searches != nil && len(data) > shortSearch {
		searched = a.searches.recall(c)
	}
	frame, size, err := a.decoder.Decode(data, searched)
	switch {
	case err != nil:
		_ = c.CloseWithError(err) // it is open, or it would get no data
		return 0
	case size == 0:
		a.searches.remember(c, len(data))
		return 0
	case searched > 0:
		a.searches.forget(c)
	}
	a.handler.OnFrame(c, frame)
	return size
}

// OnClose names a cut-off frame only now, so that EOF still waits for the holds of
// replies to the frames before it.
func (a *adapter) OnClose(c *transport.Conn, cause error) {
	a.searches.forget(c)
	if errors.Is(cause, io.EOF) && c.Unconsumed() > 0 {
		cause = ErrIncomplete
	}
	a.handler.OnClose(c, cause)
}
