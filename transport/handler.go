package transport

// Handler returns the connection's handler. It is not goroutine-safe: call it on the loop.
func (c *Conn) Handler() Handler {
	c.mustBeOnLoop("Handler")
	return *c.handler
}

// SetHandler sends the connection's later events to handler, which is not nil. That gets no
// OnOpen. It gets the input that is unconsumed, also by the OnData that makes this call,
// and is told of an EOF or a shutdown that has already come.
//
// It is not goroutine-safe: call it on the loop.
func (c *Conn) SetHandler(handler Handler) {
	if c.mustBeOnLoop("SetHandler"); handler == nil {
		panic(errNilHandler)
	}
	c.handler = &handler
	if c.drain >= drainTold {
		c.drain = drainDue
	}
	c.rewindReads(readEnded)
	c.restartInput()
}

// restartInput has kept input offered again, as if it had just arrived.
func (c *Conn) restartInput() {
	if x := c.extras.Load(); x != nil {
		c.mu.Lock()
		for v := x.values; v != nil; v = v.next {
			if v.transient {
				v.value = nil
			}
		}
		c.mu.Unlock()
	}
	c.signals.Or(offerAgain)
	c.touch()
}

// A Key gives a handler, such as a wrapper, a value of its own on each connection, and
// leaves [Conn.State] to the user. The zero value works.
type Key[T any] struct {
	// Transient marks a value that describes unconsumed input. It is dropped when that
	// goes elsewhere, as at SetHandler and StartTLS.
	Transient bool
}

type keyed struct {
	key, value any
	transient  bool
	next       *keyed
}

func (k *Key[T]) find(c *Conn) *keyed {
	if x := c.extras.Load(); x != nil {
		for v := x.values; v != nil; v = v.next {
			if v.key == any(k) {
				return v
			}
		}
	}
	return nil
}

// Get returns c's value, or the zero value if it has none. It is goroutine-safe.
func (k *Key[T]) Get(c *Conn) (value T) {
	if !c.home.loop.InLoop() { // only the loop changes values
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	if v := k.find(c); v != nil {
		value, _ = v.value.(T)
	}
	return value
}

// Set gives c a value. It is not goroutine-safe: call it on the loop.
func (k *Key[T]) Set(c *Conn, value T) {
	c.mustBeOnLoop("Key.Set")
	c.mu.Lock()
	defer c.mu.Unlock()
	if v := k.find(c); v != nil {
		v.value = value
		return
	}
	x := c.needExtras()
	x.values = &keyed{key: k, value: value, transient: k.Transient, next: x.values}
}
