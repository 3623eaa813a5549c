package client

import (
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/bench/internal/system"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

// next decides what a caller does once it has no exchange under way.
func (g *generator) next(c *caller) {
	switch {
	case g.gap > 0:
		c.ended = g.now
		g.idle.Push(c)
	case !g.broadcasts:
		g.begin(c, g.now)
	default:
		if g.listeners--; g.listeners > 0 {
			return
		}
		g.listeners = len(g.callers)
		speaker := &g.callers[0]
		g.begin(speaker, g.now)
		for i := 1; i < len(g.callers); i++ {
			listener := &g.callers[i]
			listener.want, listener.began, listener.turn = speaker.want, g.now, speaker.turn
		}
	}
}

func (g *generator) begin(c *caller, at time.Duration) {
	e := &g.script[(c.turn+int(c.socket.Slot))%len(g.script)]
	if g.Kind == workload.BesideWorker && c.socket.Slot == 0 {
		e = &g.side
	}
	c.turn++
	c.unsent[0], c.want, c.began = e.request, e.reply, at
	if c.tls != nil {
		var err error
		if c.unsent[0], err = c.tls.seal(e.request); err != nil {
			g.fail(err)
			return
		}
	}
	g.backend.Send(c.socket, c.unsent[:])
}

func (g *generator) handle(e *backend.Event) {
	c := &g.callers[e.Slot]
	switch {
	case e.Op == backend.Receive && e.More:
		g.received(c, e.Data)
	case e.Op == backend.Send && (e.Err == 0 || e.Err == syscall.EAGAIN):
		if c.unsent[0] = c.unsent[0][e.N:]; len(c.unsent[0]) > 0 {
			g.backend.Start(backend.Writable, c.socket)
		}
	case e.Op == backend.Writable && e.Err == 0:
		g.backend.Send(c.socket, c.unsent[:])
	case e.Err == syscall.ECANCELED:
		g.reconnect(c)
	case e.Err == 0:
		g.fail(fmt.Errorf("connection %d: %w", e.Slot, io.ErrUnexpectedEOF))
	default:
		g.fail(fmt.Errorf("connection %d: %w", e.Slot, e.Err))
	}
}

func (g *generator) received(c *caller, data []byte) {
	var err error
	wanted := len(c.want)
	switch {
	case c.tls != nil:
		c.want, err = c.tls.check(c.want, data)
	case g.Kind == workload.WSUpgrade:
		c.want, err = checkUpgrade(g.script[0].reply, c.want, data)
	default:
		c.want, err = wire.Check(c.want, data)
	}
	g.replied += wanted - len(c.want)
	if err == nil && len(c.want) == 0 && len(c.unsent[0]) > 0 {
		err = errors.New("the reply ended before its request")
	}
	if err != nil {
		g.fail(fmt.Errorf("connection %d: %w", c.socket.Slot, err))
	} else if wanted > 0 && len(c.want) == 0 {
		g.answered(c)
	}
}

func (g *generator) answered(c *caller) {
	if c.turn == 1 {
		g.unanswered--
	}
	if c.socket.Slot == 0 || !g.beside {
		g.latencies.Record(g.now - c.began)
	}
	if g.reconnects {
		g.backend.Cancel(backend.Receive, c.socket)
	} else {
		g.next(c)
	}
}

func (g *generator) reconnect(c *caller) {
	fd, err := system.Connect(g.server)
	if err != nil {
		g.fail(err)
		return
	}
	g.backend.Release(c.socket)
	c.socket.FD = fd
	g.backend.Start(backend.Receive, c.socket)
	g.begin(c, g.now)
}
