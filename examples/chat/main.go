// Chat sends each line that it receives to everyone connected. A member that stops
// reading is dropped, and holds up nobody else.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"unicode"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/examples/internal/example"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

const (
	maxLine = 4 << 10
	// maxBacklog is how far a member may fall behind, beyond the kernel's buffers.
	maxBacklog = 4 << 20
)

func main() { example.Main(example.Program{Addr: "tcp://127.0.0.1:7001", Listen: listen}) }

func listen(loops loop.Set, addr string) (net.Addr, error) {
	handler := codec.NewHandler(codec.Line{MaxFrame: maxLine}, &room{members: map[*transport.Conn]struct{}{}})
	return example.Serve(loops, addr, handler, transport.Config{Options: transport.Options{MaxOutput: maxBacklog}})
}

// A room is called from every loop. Its lock also gives all members one order of
// messages.
type room struct {
	mu      sync.Mutex
	members map[*transport.Conn]struct{}
	guests  int
}

func (r *room) OnOpen(c *transport.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.guests++
	c.SetState(fmt.Sprintf("guest%d", r.guests))
	r.members[c] = struct{}{}
	r.broadcast("* %s joined\n", c.State())
}

func (r *room) OnFrame(c *transport.Conn, line []byte) {
	text := strings.Map(harmless, string(line))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broadcast("%s: %s\n", c.State(), text)
}

func (r *room) OnClose(c *transport.Conn, cause error) {
	if errors.Is(cause, transport.ErrOutputLimit) || errors.Is(cause, codec.ErrTooLarge) {
		slog.Info("dropped a member", "name", c.State(), "cause", cause)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, c)
	r.broadcast("* %s left\n", c.State())
}

// broadcast queues one copy of a message for all. The caller holds r.mu.
func (r *room) broadcast(format string, args ...any) {
	message := fmt.Appendf(nil, format, args...)
	for member := range r.members {
		_ = member.WriteShared(message) // past maxBacklog this closes the member
	}
}

// harmless keeps one member from sending commands to another's terminal.
func harmless(r rune) rune {
	if unicode.IsControl(r) && r != '\t' {
		return unicode.ReplacementChar
	}
	return r
}
