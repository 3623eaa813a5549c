package codec

import "github.com/fairloop/fairloop/transport"

// Having one of these methods takes over a default of the transport's, so the adapter
// must have exactly those that its handler has.
type (
	eof       = transport.EOFHandler
	idle      = transport.IdleHandler
	drain     = transport.DrainHandler
	handshake = transport.HandshakeErrorHandler
)

// OnWritability replaces no default, so the adapter can always have it.
func (a *adapter) OnWritability(c *transport.Conn, writable bool) {
	if h, ok := a.handler.(transport.WritabilityHandler); ok {
		h.OnWritability(c, writable)
	}
}

// cleanEOF passes on only an EOF between frames.
type cleanEOF struct{ handler eof }

func (e cleanEOF) OnEOF(c *transport.Conn) {
	if c.Unconsumed() > 0 {
		_ = c.CloseWithError(ErrIncomplete) // it is open, or it would get no EOF
	} else {
		e.handler.OnEOF(c)
	}
}

func (a *adapter) withOptional() transport.Handler {
	var e eof
	if handler, ok := a.handler.(eof); ok {
		e = cleanEOF{handler}
	}
	i, _ := a.handler.(idle)
	d, _ := a.handler.(drain)
	h, _ := a.handler.(handshake)
	return a.with(e, i, d, h)
}

// with adds the methods of the arguments that are not nil. It spells out each
// combination, since Go cannot add methods at run time.
func (a *adapter) with(e eof, i idle, d drain, h handshake) transport.Handler {
	switch [...]bool{e != nil, i != nil, d != nil, h != nil} {
	case [...]bool{true, false, false, false}:
		return struct {
			*adapter
			eof
		}{a, e}
	case [...]bool{false, true, false, false}:
		return struct {
			*adapter
			idle
		}{a, i}
	case [...]bool{true, true, false, false}:
		return struct {
			*adapter
			eof
			idle
		}{a, e, i}
	case [...]bool{false, false, true, false}:
		return struct {
			*adapter
			drain
		}{a, d}
	case [...]bool{true, false, true, false}:
		return struct {
			*adapter
			eof
			drain
		}{a, e, d}
	case [...]bool{false, true, true, false}:
		return struct {
			*adapter
			idle
			drain
		}{a, i, d}
	case [...]bool{true, true, true, false}:
		return struct {
			*adapter
			eof
			idle
			drain
		}{a, e, i, d}
	case [...]bool{false, false, false, true}:
		return struct {
			*adapter
			handshake
		}{a, h}
	case [...]bool{true, false, false, true}:
		return struct {
			*adapter
			eof
			handshake
		}{a, e, h}
	case [...]bool{false, true, false, true}:
		return struct {
			*adapter
			idle
			handshake
		}{a, i, h}
	case [...]bool{true, true, false, true}:
		return struct {
			*adapter
			eof
			idle
			handshake
		}{a, e, i, h}
	case [...]bool{false, false, true, true}:
		return struct {
			*adapter
			drain
			handshake
		}{a, d, h}
	case [...]bool{true, false, true, true}:
		return struct {
			*adapter
			eof
			drain
			handshake
		}{a, e, d, h}
	case [...]bool{false, true, true, true}:
		return struct {
			*adapter
			idle
			drain
			handshake
		}{a, i, d, h}
	case [...]bool{true, true, true, true}:
		return struct {
			*adapter
			eof
			idle
			drain
			handshake
		}{a, e, i, d, h}
	default:
		return a
	}
}
