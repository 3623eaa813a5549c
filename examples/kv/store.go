package main

import (
	"time"

	"github.com/fairloop/fairloop/loop"
)

const (
	// entryOverhead is roughly what a key costs apart from its bytes.
	entryOverhead = 128
	// maxLife keeps a deadline from overflowing.
	maxLife = 100 * 365 * 24 * time.Hour
)

// A store belongs to its loop. No method is goroutine-safe.
type store struct {
	loop    *loop.Loop
	entries map[string]*entry
	room    int // in bytes
}

type entry struct {
	key      string
	value    []byte
	deadline time.Duration // on the loop's clock, or zero
	reaper   *loop.Timeout // frees an expired entry that nobody asks for
}

func newStore(l *loop.Loop, room int) *store {
	return &store{loop: l, entries: map[string]*entry{}, room: room}
}

func cost(keySize, valueSize int) int { return entryOverhead + keySize + valueSize }

// find checks the deadline itself, since the reaper may be a tick late.
func (s *store) find(key []byte) *entry {
	e := s.entries[string(key)]
	if e != nil && e.deadline != 0 && s.loop.Now() >= e.deadline {
		s.remove(e)
		return nil
	}
	return e
}

// put stores a copy of value and keeps any deadline. It returns nil if there is no
// room.
func (s *store) put(key, value []byte) *entry {
	e, growth := s.find(key), cost(len(key), len(value))
	if e != nil {
		growth = len(value) - len(e.value)
	}
	if growth > s.room {
		return nil
	}
	if s.room -= growth; e == nil {
		e = &entry{key: string(key)}
		s.entries[e.key] = e
	}
	if cap(e.value) > 2*len(value)+entryOverhead {
		e.value = nil // a small value must not pin a large one's memory
	}
	e.value = append(e.value[:0], value...)
	return e
}

// expire gives an entry its time to live. Zero is for ever.
func (s *store) expire(e *entry, life time.Duration) {
	if life == 0 {
		if e.deadline = 0; e.reaper != nil {
			e.reaper.Stop()
		}
		return
	}
	if e.deadline = s.loop.Now() + life; e.reaper == nil {
		e.reaper = s.loop.NewTimeout(func() { s.remove(e) })
	}
	e.reaper.Reset(life)
}

func (s *store) remove(e *entry) {
	s.expire(e, 0)
	s.room += cost(len(e.key), len(e.value))
	delete(s.entries, e.key)
}
