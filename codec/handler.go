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
		a.searched = &transport.Key[*int]{Transient: true}
	}
	if eof, takesOver := optional.Find[transport.EOFHandler](handler); takesOver {
		return eofAdapter{a, eof}
	}
	return a
}

type adapter struct {
	decoder Decoder
	handler Handler
	// searched is how far each connection's incomplete frame has been searched, or nil for a
	// decoder that does not search.
	searched *transport.Key[*int]
}

func (a *adapter) OnOpen(c *transport.Conn) { a.handler.OnOpen(c) }

// OnData takes one frame at a time, so that the transport can stop between two.
func (a *adapter) OnData(c *transport.Conn, data []byte) int {
	frame, size, err := a.decode(c, data)
	if err != nil {
		_ = c.CloseWithError(err) // it is open, or it would get no data
		return 0
	}
	if size > 0 {
		a.handler.OnFrame(c, frame)
	}
	return size
}

// shortSearch is as many bytes as cost less to search again than to keep track of.
const shortSearch = 256

func (a *adapter) decode(c *transport.Conn, data []byte) (frame []byte, size int, err error) {
	if a.searched == nil || len(data) <= shortSearch {
		return a.decoder.Decode(data, 0)
	}
	searched := a.searched.Get(c)
	if searched == nil {
		if frame, size, err = a.decoder.Decode(data, 0); size == 0 {
			a.searched.Set(c, new(len(data)))
		}
		return frame, size, err
	}
	frame, size, err = a.decoder.Decode(data, *searched)
	if *searched = 0; size == 0 {
		*searched = len(data)
	}
	return frame, size, err
}

// OnClose names a cut-off frame only now, so that EOF still waits for the holds of
// replies to the frames before it.
func (a *adapter) OnClose(c *transport.Conn, cause error) {
	if errors.Is(cause, io.EOF) && c.Unconsumed() > 0 {
		cause = ErrIncomplete
	}
	a.handler.OnClose(c, cause)
}
