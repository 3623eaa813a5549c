package main

import (
	"fmt"
	"math"
	"strconv"
	"time"
)

const (
	notInteger  = "ERR value is not an integer or out of range"
	outOfMemory = "OOM command not allowed when used memory > 'maxmemory'"
)

func (s *server) execute(name []byte, args [][]byte) {
	switch n := len(args); {
	case is(name, "get") && n == 1:
		s.get(args[0])
	case is(name, "set") && n >= 2:
		s.set(args[0], args[1], args[2:])
	case is(name, "incr") && n == 1:
		s.incr(args[0])
	case is(name, "del") && n >= 1:
		s.del(args)
	case is(name, "ping") && n == 0:
		s.replies.status("PONG")
	case (is(name, "ping") || is(name, "echo")) && n == 1:
		s.replies.bulk(args[0])
	default:
		// Quoting keeps a line break in the name from forging a second reply.
		s.replies.fail(fmt.Sprintf("ERR unknown command or wrong number of arguments for %.64q", name))
	}
}

// is reports whether word is the ASCII letters of lower, in any case.
func is(word []byte, lower string) bool {
	if len(word) != len(lower) {
		return false
	}
	for i, b := range word {
		if b|('a'-'A') != lower[i] {
			return false
		}
	}
	return true
}

func (s *server) get(key []byte) {
	if e := s.store.find(key); e != nil {
		s.replies.bulk(e.value)
	} else {
		s.replies.null()
	}
}

func (s *server) set(key, value []byte, options [][]byte) {
	life, problem := lifetime(options)
	if problem != "" {
		s.replies.fail(problem)
	} else if e := s.store.put(key, value); e == nil {
		s.replies.fail(outOfMemory)
	} else {
		s.store.expire(e, life)
		s.replies.status("OK")
	}
}

// lifetime reads SET's options. Zero is for ever.
func lifetime(options [][]byte) (life time.Duration, problem string) {
	unit := time.Second
	switch {
	case len(options) == 0:
		return 0, ""
	case len(options) == 2 && is(options[0], "px"):
		unit = time.Millisecond
	case len(options) != 2 || !is(options[0], "ex"):
		return 0, "ERR syntax error"
	}
	switch n, ok := parseInteger(options[1]); {
	case !ok:
		return 0, notInteger
	case n <= 0 || n > int64(maxLife/unit):
		return 0, "ERR invalid expire time in 'set' command"
	default:
		return time.Duration(n) * unit, ""
	}
}

func (s *server) incr(key []byte) {
	n, ok := int64(0), true
	if e := s.store.find(key); e != nil {
		n, ok = parseInteger(e.value)
	}
	var digits [maxInteger]byte
	switch {
	case !ok:
		s.replies.fail(notInteger)
	case n == math.MaxInt64:
		s.replies.fail("ERR increment or decrement would overflow")
	case s.store.put(key, strconv.AppendInt(digits[:0], n+1, 10)) == nil:
		s.replies.fail(outOfMemory)
	default:
		s.replies.integer(n + 1)
	}
}

func (s *server) del(keys [][]byte) {
	var removed int64
	for _, key := range keys {
		if e := s.store.find(key); e != nil {
			s.store.remove(e)
			removed++
		}
	}
	s.replies.integer(removed)
}

const maxInteger = len("-9223372036854775808")

// parseInteger takes only the canonical form, as Redis does: not "+1" or "01".
func parseInteger(text []byte) (int64, bool) {
	if len(text) > maxInteger {
		return 0, false
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	var digits [maxInteger]byte
	return n, err == nil && string(strconv.AppendInt(digits[:0], n, 10)) == string(text)
}
