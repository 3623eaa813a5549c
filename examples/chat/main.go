// Chat sends each line that it receives to everyone connected. A member that stops
// reading is dropped, and holds up nobody else.
package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"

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
	handler := codec.NewHandler(codec.Line{MaxFrame: maxLine}, &room{})
	return example.Serve(loops, addr, handler, transport.Config{Options: transport.Options{MaxOutput: maxBacklog}})
}

// A room is called from every loop.
type room struct {
	members transport.Group
	guests  atomic.Int64
}

func (r *room) OnOpen(c *transport.Conn) {
	c.SetState(fmt.Sprintf("guest%d", r.guests.Add(1)))
	r.members.Join(c)
	r.tell("* %s joined", c.State())
}

func (r *room) OnFrame(c *transport.Conn, line []byte) {
	r.tell("%s: %s", c.State(), example.Harmless(line))
}

// OnClose comes once the connection has left its groups.
func (r *room) OnClose(c *transport.Conn, cause error) {
	if errors.Is(cause, transport.ErrOutputLimit) || errors.Is(cause, codec.ErrTooLarge) {
		slog.Info("dropped a member", "name", c.State(), "cause", cause)
	}
	r.tell("* %s left", c.State())
}

func (r *room) tell(format string, args ...any) {
	if err := r.members.Broadcast(fmt.Appendf(nil, format+"\n", args...)); err != nil {
		slog.Warn("dropped a message", "cause", err)
	}
}
