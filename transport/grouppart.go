package transport

import (
	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

// mergeLimit bounds the small messages that are joined, so that each member takes them in one write.
const mergeLimit = 16 << 10

type member struct {
	conn  *Conn
	index int // in its part; the loop's
}

// A groupEvent is one call on a group. One of its fields is set.
type groupEvent struct {
	joins, leaves *member
	message       []byte
	visit         func(*Conn)
}

// A groupPart is a group's members on one loop. That loop alone keeps their list, by replaying
// the calls, so a broadcast walks it without a lock.
type groupPart struct {
	group *Group
	loop  *loop.Loop
	io    *loopio.IO

	// Guarded by the group's lock.
	size      int
	events    []groupEvent
	backlog   int
	announced bool

	// The loop's.
	members []*member
	serving bool
}

// add needs the group's lock.
func (p *groupPart) add(event groupEvent) {
	p.events = append(p.events, event)
	p.backlog += len(event.message) + eventOverhead
	p.announce()
}

func (p *groupPart) announce() {
	if !p.announced {
		p.announced = true
		p.io.RequestFlush(p)
	}
}

func (p *groupPart) Flush() {
	g := p.group
	p.serve()
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.announced = false; len(p.events) > 0 {
		p.announce()
	} else if p.size == 0 {
		delete(g.parts, p.loop)
	}
}

// serve replays the calls so far. Those that a visit makes wait for the flush.
func (p *groupPart) serve() {
	if p.serving {
		return
	}
	p.serving = true
	p.group.mu.Lock()
	events := p.events
	p.events, p.backlog = nil, 0
	p.group.mu.Unlock()
	for len(events) > 0 {
		events = events[p.replay(events):]
	}
	p.serving = false
}

// replay acts on some events from the front, and returns how many.
func (p *groupPart) replay(events []groupEvent) int {
	switch event := events[0]; {
	case event.joins != nil:
		event.joins.index, p.members = len(p.members), append(p.members, event.joins)
	case event.leaves != nil:
		index, last := event.leaves.index, len(p.members)-1
		p.members[last].index, p.members[index] = index, p.members[last]
		p.members[last], p.members = nil, p.members[:last]
	case event.visit != nil:
		for _, m := range p.members {
			p.visit(m.conn, event.visit)
		}
	default:
		message, count := merge(events)
		for _, m := range p.members {
			_ = m.conn.WriteShared(message) // it fails only for a member that is closing
		}
		return count
	}
	return 1
}

func (p *groupPart) visit(c *Conn, fn func(*Conn)) {
	if c.Closed() {
		return
	}
	if err := p.io.Guard(fn, func() { fn(c) }); err != nil {
		c.abort(err)
	}
}

// merge joins the messages at the front while they are small, and returns how many it took.
func merge(events []groupEvent) (message []byte, count int) {
	first := events[0].message
	message, count = first[:len(first):len(first)], 1 // other loops share the first
	for _, next := range events[1:] {
		if next.message == nil || len(message)+len(next.message) > mergeLimit {
			break
		}
		message, count = append(message, next.message...), count+1
	}
	return message, count
}
