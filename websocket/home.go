package websocket

import (
	"sync/atomic"

	"github.com/fairloop/fairloop/loop"
)

// A home is what a server's connections on one loop have in common. A client has
// one to itself.
type home struct {
	loop     *loop.Loop
	handler  Handler
	options  *Options
	server   *Server // nil for a client
	counters counters

	// The rest is the loop's.
	first, last *Conn // every open connection, in the order of their heartbeats
	heartbeat   *loop.Timeout
	checked     []byte // the text in OnMessage, which an echo need not check again
	inflated    int    // bytes since a connection last let others have the loop
}

type counters struct{ messagesIn, messagesOut, violations, unanswered atomic.Uint64 }

func (h *home) isClient() bool { return h.server == nil }

func (h *home) push(c *Conn) {
	if c.prev = h.last; h.last == nil {
		h.first = c
	} else {
		h.last.next = c
	}
	h.last = c
}

func (h *home) remove(c *Conn) {
	if c.prev == nil {
		h.first = c.next
	} else {
		c.prev.next = c.next
	}
	if c.next == nil {
		h.last = c.prev
	} else {
		c.next.prev = c.prev
	}
	c.prev, c.next = nil, nil
}
