package codec

import "github.com/fairloop/fairloop/transport"

// Unwrap lets the transport find the handler's optional methods.
func (a *adapter) Unwrap() any { return a.handler }

// An eofAdapter serves a handler that takes over EOF, and passes on only an EOF
// between frames.
type eofAdapter struct {
	*adapter
	eof transport.EOFHandler
}

func (a eofAdapter) OnEOF(c *transport.Conn) {
	if c.Unconsumed() > 0 {
		_ = c.CloseWithError(ErrIncomplete) // it is open, or it would get no EOF
	} else {
		a.eof.OnEOF(c)
	}
}
