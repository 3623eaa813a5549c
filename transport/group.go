package transport

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/fairloop/fairloop/loop"
)

const (
	// maxGroupBacklog bounds what may wait for one loop, with eventOverhead for each call.
	maxGroupBacklog = 64 << 20
	eventOverhead   = 64
)

// A Group is a set of connections on any loops, such as a chat room. A connection leaves when it
// closes, before its OnClose. The zero value is empty. Its methods are goroutine-safe, and
// never wait.
//
// Calls take effect in one order, which every member sees. A loop serves its own members
// within the call, and the other loops soon after: ahead of a later Close, but not always of a
// later Write.
type Group struct {
	mu      sync.Mutex
	members map[*Conn]*member
	parts   map[*loop.Loop]*groupPart
}

// Join adds c, and reports whether it did: c may be a member already, or closed.
func (g *Group) Join(c *Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.members[c] != nil || !c.addGroup(g) {
		return false
	}
	if g.members == nil {
		g.members, g.parts = map[*Conn]*member{}, map[*loop.Loop]*groupPart{}
	}
	part := g.parts[c.Loop()]
	if part == nil {
		part = &groupPart{group: g, loop: c.Loop(), io: c.home.io}
		g.parts[c.Loop()] = part
	}
	g.members[c] = &member{conn: c}
	part.size++
	part.add(groupEvent{joins: g.members[c]})
	part.announce()
	return true
}

// Leave removes c, and reports whether it was a member. It still gets earlier broadcasts.
func (g *Group) Leave(c *Conn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	m := g.members[c]
	if m == nil {
		return false
	}
	delete(g.members, c)
	part := g.parts[c.Loop()]
	part.size--
	part.add(groupEvent{leaves: m})
	part.announce()
	return true
}

// Len returns the number of members.
func (g *Group) Len() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.members)
}

// All yields the members that the group has when the iteration starts, in no order.
func (g *Group) All() iter.Seq[*Conn] {
	return func(yield func(*Conn) bool) {
		g.mu.Lock()
		members := slices.Collect(maps.Keys(g.members))
		g.mu.Unlock()
		slices.Values(members)(yield)
	}
}

// Broadcast writes p to every member. It copies p once, and the members share the copy. A slow
// member holds up nobody: its backlog grows until one of its limits closes it.
//
// It returns [ErrBackpressure], and sends to none, only while a loop is 64 MiB behind.
func (g *Group) Broadcast(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	return g.publish(groupEvent{message: bytes.Clone(p)})
}

// Each calls fn with every member, on that member's loop, in order with broadcasts. Use it to
// skip the sender, or members that are not writable. A panic closes that member. It fails as
// Broadcast does.
//
// The loop may call fn within a Broadcast, Each or Close that is made there, so fn must not
// need a lock that their callers hold.
func (g *Group) Each(fn func(*Conn)) error {
	if fn == nil {
		return loop.ErrNilTask
	}
	return g.publish(groupEvent{visit: fn})
}

// A Framed is a message whose bytes may differ between members, as with compression.
type Framed interface {
	// Size returns the memory that it holds.
	Size() int
	// Writer returns what writes the burst to one member. A burst is this message, and small
	// ones that follow it. Each loop calls it for itself.
	Writer(burst []Framed) func(*Conn)
}

// BroadcastFramed is Broadcast for a protocol that frames the message itself. So that small ones
// can join, the caller's own loop may not serve them until its phase ends: a write that must
// follow them needs [Conn.CatchUp] first.
func (g *Group) BroadcastFramed(message Framed) error {
	return g.publish(groupEvent{framed: message})
}

func (g *Group) publish(event groupEvent) error {
	var own *groupPart
	g.mu.Lock()
	for l, part := range g.parts {
		if part.size > 0 && part.backlog > maxGroupBacklog {
			g.mu.Unlock()
			return ErrBackpressure
		}
		if part.size > 0 && l.InLoop() {
			own = part
		}
	}
	for _, part := range g.parts {
		if part.size == 0 {
			continue
		}
		if part.add(event); own != nil && part.backlog <= mergeLimit {
			own.announceAtFlush()
		} else {
			part.announce()
		}
	}
	waits := own != nil && event.framed != nil && own.mayWaitForMore()
	g.mu.Unlock()
	if own != nil {
		own.takeOwnCall(waits)
	}
	return nil
}

func (c *Conn) addGroup(g *Group) bool {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Closed() {
		return false
	}
	x.groups = append(x.groups, g)
	return true
}

// removeGroup undoes one addGroup, once the loop has served what came before the Leave.
func (c *Conn) removeGroup(g *Group) {
	x := c.needExtras()
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(x.groups, g); i >= 0 {
		x.groups = slices.Delete(x.groups, i, i+1)
	}
}

// CatchUp serves the calls on c's groups that its loop has not got to yet. A close does so by
// itself; this is for a protocol that sends a last message first. It is not goroutine-safe: call
// it on the loop.
func (c *Conn) CatchUp() {
	c.mustBeOnLoop("CatchUp")
	c.takeBroadcasts()
}

// takeBroadcasts has the loop serve what other goroutines have sent to c's groups, so that a
// goodbye is not overtaken by the close that follows it.
func (c *Conn) takeBroadcasts() {
	x := c.extras.Load()
	if x == nil {
		return
	}
	c.mu.Lock()
	groups := slices.Clone(x.groups)
	c.mu.Unlock()
	for _, g := range groups {
		g.mu.Lock()
		part := g.parts[c.Loop()]
		g.mu.Unlock()
		if part != nil {
			part.catchUp()
		}
	}
}
