package backend

import (
	"fmt"
	"slices"
	"strings"
)

// A Kind selects one of the built-in backends. It works with flag.TextVar.
type Kind uint8

const (
	// Auto is io_uring where a ring can be set up, epoll on any other Linux, and Portable
	// on other systems.
	Auto Kind = iota
	// Uring is io_uring, with no fallback.
	Uring
	// Epoll is epoll.
	Epoll
	// Portable is package net and goroutines. It runs on every system.
	Portable
)

var kindNames = []string{Auto: "auto", Uring: "uring", Epoll: "epoll", Portable: "portable"}

// String returns the name that UnmarshalText reads. It is goroutine-safe.
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return fmt.Sprintf("Kind(%d)", k)
	}
	return kindNames[k]
}

// MarshalText returns the kind's name. It is goroutine-safe.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads "auto", "uring" (or "io_uring"), "epoll" or "portable", in
// any letter case. It is not goroutine-safe.
func (k *Kind) UnmarshalText(text []byte) error {
	name := strings.ToLower(strings.TrimSpace(string(text)))
	if name == "io_uring" {
		name = Uring.String()
	}
	i := slices.Index(kindNames, name)
	if i < 0 {
		return fmt.Errorf("unknown backend %q: use auto, uring, epoll or portable", text)
	}
	*k = Kind(i)
	return nil
}
