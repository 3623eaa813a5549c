package transport

import (
	"math"
	"slices"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/loop"
)

const (
	// mergeLimit bounds the small messages that are joined, so that each member takes them in one write.
	mergeLimit = 16 << 10
	// visitsPerTurn take about a millisecond.
	visitsPerTurn = 8 << 10
)

type member struct {
	conn  *Conn
	index int // in its part; the loop's
}

// A groupEvent is one call on a group. One of its fields is set.
type groupEvent struct {
	joins, leaves *member
	message       []byte
	visit         func(*Conn)
	framed        Framed
}

func (e *groupEvent) size() int {
	if e.framed != nil {
		return e.framed.Size() + eventOverhead
	}
	return len(e.message) + eventOverhead
}

func isVisit(e groupEvent) bool { return e.visit != nil }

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
	relaying  bool // a groupRelay is on its way

	// The loop's.
	members []*member
	due     []groupEvent // taken from events
	served  int          // the size of those that have gone since backlog was brought up to date
	serving bool
}

// add, announce and announceAtFlush need the group's lock.
func (p *groupPart) add(event groupEvent) {
	p.events = append(p.events, event)
	p.backlog += event.size()
}

func (p *groupPart) announce() {
	if !p.announced {
		p.announced = true
		p.io.RequestFlush(p)
	}
}

// announceAtFlush leaves the other loops alone until this one has ended its phase. One that
// woke at the first message of a burst would send to each member twice.
func (p *groupPart) announceAtFlush() {
	if !p.relaying {
		p.relaying = true
		p.io.RequestFlush((*groupRelay)(p))
	}
}

type groupRelay groupPart

func (r *groupRelay) Flush() {
	r.group.mu.Lock()
	defer r.group.mu.Unlock()
	r.relaying = false
	for _, part := range r.group.parts {
		if len(part.events) > 0 || part == (*groupPart)(r) { // its own Flush settles its backlog
			part.announce()
		}
	}
}

// Flush serves a turn's worth, so that a burst in a large group does not hold up the loop.
func (p *groupPart) Flush() {
	defer p.endTurn() // also after a visit's Goexit
	p.serve(visitsPerTurn, true)
}

func (p *groupPart) endTurn() {
	if p.io.Burst == p && len(p.due) == 0 {
		p.io.Burst = nil
	}
	if len(p.due) > 0 {
		p.io.RequestTurn(p)
		return
	}
	g := p.group
	g.mu.Lock()
	defer g.mu.Unlock()
	p.due, p.backlog, p.served = nil, p.backlog-p.served, 0
	if p.announced = false; len(p.events) > 0 {
		p.announce()
	} else if p.size == 0 {
		delete(g.parts, p.loop)
	}
}

func (p *groupPart) TakeTurn() { p.Flush() }

// catchUp serves all calls so far.
func (p *groupPart) catchUp() { p.serve(math.MaxInt, true) }

// mayWaitForMore reports whether the calls so far make a burst with room in it. It needs the
// group's lock, and the loop.
func (p *groupPart) mayWaitForMore() bool {
	return p.backlog <= mergeLimit && len(p.due) == 0 && !slices.ContainsFunc(p.events, isVisit)
}

// takeOwnCall follows a call on the part's own loop, which has one burst at a time.
func (p *groupPart) takeOwnCall(waits bool) {
	if p.io.Burst != p {
		p.io.EndBurst()
	}
	if waits {
		p.io.Burst = p
	} else {
		p.catchUp()
	}
}

// EndBurst runs within a write, whose caller may hold a lock that a visit needs.
func (p *groupPart) EndBurst() { p.serve(math.MaxInt, false) }

// serve replays calls until it has been to quota members. Those that a visit makes wait for
// the flush.
func (p *groupPart) serve(quota int, mayVisit bool) {
	if p.serving {
		return
	}
	p.serving = true
	defer func() { p.serving = false }()
	p.group.mu.Lock()
	if len(p.due) == 0 {
		p.due = p.events
	} else {
		p.due = append(p.due, p.events...)
	}
	p.events, p.backlog = nil, p.backlog-p.served
	p.group.mu.Unlock()
	for p.served = 0; len(p.due) > 0 && quota > 0 && (mayVisit || !isVisit(p.due[0])); {
		event, count := p.due[0], 1
		if event.message != nil {
			event.message, count = merge(p.due)
		} else if event.framed != nil {
			burst := burstOf(p.due)
			event.visit, count = event.framed.Writer(burst), len(burst)
		}
		for _, served := range p.due[:count] {
			p.served += served.size()
		}
		clear(p.due[:count])
		p.due = p.due[count:]
		quota -= 1 + p.replay(event)
	}
}

// replay acts on one event, and returns the number of members that it has been to.
func (p *groupPart) replay(event groupEvent) int {
	switch {
	case event.joins != nil:
		event.joins.index, p.members = len(p.members), append(p.members, event.joins)
		return 0
	case event.leaves != nil:
		index, last := event.leaves.index, len(p.members)-1
		p.members[last].index, p.members[index] = index, p.members[last]
		p.members[last], p.members = nil, p.members[:last]
		event.leaves.conn.removeGroup(p.group)
		return 0
	case event.visit != nil:
		for _, m := range p.members {
			p.visit(m.conn, event.visit)
		}
	default:
		for _, m := range p.members {
			_ = m.conn.WriteShared(event.message) // it fails only for a member that is closing
		}
	}
	return len(p.members)
}

func (p *groupPart) visit(c *Conn, fn func(*Conn)) {
	if c.Closed() {
		return
	}
	if err := p.io.Guard(fn, func() { fn(c) }); err != nil {
		c.abort(err)
	}
}

// burstOf returns the framed messages at the front, while they are small.
func burstOf(events []groupEvent) (burst []Framed) {
	size := 0
	for _, event := range events {
		if size += event.size(); event.framed == nil || len(burst) > 0 && size > mergeLimit {
			break
		}
		burst = append(burst, event.framed)
	}
	return burst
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
