package websocket

import (
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A Group is a set of connections, on any loops, such as a chat room. One that closes
// leaves before its OnClose. The zero value is empty, and no method waits.
//
// Calls take effect in one order, which every member sees. They come before a later
// Close, and before a later Send if that and the call are both made on the member's loop.
type Group struct{ members transport.Group }

// Join adds c, and reports whether it did: c may be a member already, or closed. It is
// goroutine-safe.
func (g *Group) Join(c *Conn) bool { return g.members.Join(c.raw) }

// Leave removes c, and reports whether it was a member. It is goroutine-safe.
func (g *Group) Leave(c *Conn) bool { return g.members.Leave(c.raw) }

// Len returns the number of members. It is goroutine-safe.
func (g *Group) Len() int { return g.members.Len() }

// Each calls fn with every member, on that member's loop, in order with broadcasts. Use
// it to skip the sender, or members that are not writable. It returns
// transport.ErrBackpressure only while a loop is far behind, and is goroutine-safe.
//
// The loop may call fn within a Broadcast, Each or Close that is made there, so fn must
// not need a lock that their callers hold.
func (g *Group) Each(fn func(*Conn)) error {
	if fn == nil {
		return loop.ErrNilTask
	}
	return g.members.Each(func(raw *transport.Conn) {
		c := connOf(raw)
		c.guard(fn, func() { fn(c) })
	})
}

// Broadcast sends one message to every member, as a [Prepared]. A slow member holds up
// nobody: its backlog grows until one of its limits closes it.
//
// It returns transport.ErrBackpressure, and sends to none, while a loop is 64 MiB
// behind. It is goroutine-safe.
func (g *Group) Broadcast(kind Kind, message []byte) error {
	p, err := Prepare(kind, message)
	if err != nil {
		return err
	}
	return g.members.BroadcastFramed((*broadcast)(p))
}

// broadcast is a Prepared as the transport sees it.
type broadcast Prepared

func (b *broadcast) Size() int { return len(b.frame) }

// Writer joins the frames of a burst, so that most members take it in one write.
func (b *broadcast) Writer(burst []transport.Framed) func(*transport.Conn) {
	joined, longest := b.frame[:len(b.frame):len(b.frame)], len(b.message) // other loops share the first
	for _, next := range burst[1:] {
		joined, longest = append(joined, next.(*broadcast).frame...), max(longest, len(next.(*broadcast).message))
	}
	// A write fails only for a member that is closing.
	return func(raw *transport.Conn) {
		switch c := connOf(raw); {
		case c.home.isClient() || c.agreed.compresses() && longest >= deflateAloneFrom:
			for _, message := range burst {
				_ = c.sendPrepared((*Prepared)(message.(*broadcast)), true)
			}
		case !c.closeSent && raw.WriteShared(joined) == nil:
			c.home.counters.messagesOut.Add(uint64(len(burst)))
		}
	}
}

func connOf(raw *transport.Conn) *Conn { return (*Conn)(raw.Handler().(*wire)) }
