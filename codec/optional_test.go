package codec

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairloop/fairloop/transport"
)

type everything struct {
	HandlerFunc
	calls []string
}

func (e *everything) note(call string)                        { e.calls = append(e.calls, call) }
func (e *everything) OnEOF(*transport.Conn)                   { e.note("EOF") }
func (e *everything) OnIdle(*transport.Conn)                  { e.note("idle") }
func (e *everything) OnDrain(*transport.Conn)                 { e.note("drain") }
func (e *everything) OnHandshakeError(*transport.Conn, error) { e.note("handshake") }
func (e *everything) OnWritability(*transport.Conn, bool)     { e.note("writability") }

func has[T any](h transport.Handler) bool {
	_, ok := h.(T)
	return ok
}

func optionalMethods(h transport.Handler) [4]bool {
	return [...]bool{has[eof](h), has[idle](h), has[drain](h), has[handshake](h)}
}

func onlyIf[T any](wanted bool) (handler T) {
	if wanted {
		handler = any(new(everything)).(T)
	}
	return handler
}

func TestAdapterHasOnlyItsHandlersMethods(t *testing.T) {
	assert.Zero(t, optionalMethods(NewHandler(Line{}, HandlerFunc(nil))))
	for set := range 16 {
		want := [...]bool{set&1 != 0, set&2 != 0, set&4 != 0, set&8 != 0}
		h := new(adapter).with(onlyIf[eof](want[0]), onlyIf[idle](want[1]), onlyIf[drain](want[2]), onlyIf[handshake](want[3]))
		assert.Equal(t, want, optionalMethods(h))
	}
}

func TestOptionalEventsAreForwarded(t *testing.T) {
	user, c := new(everything), new(transport.Conn)
	h := NewHandler(Line{}, user)
	h.(eof).OnEOF(c)
	h.(idle).OnIdle(c)
	h.(drain).OnDrain(c)
	h.(handshake).OnHandshakeError(c, nil)
	h.(transport.WritabilityHandler).OnWritability(c, true)
	assert.Equal(t, []string{"EOF", "idle", "drain", "handshake", "writability"}, user.calls)
}
