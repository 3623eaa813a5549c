package contestant

import (
	"context"

	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A relay handles either side of a proxy. Its state is the other side.
type relay struct{ transport.BaseHandler }

func (relay) OnData(c *transport.Conn, data []byte) int {
	write(c.State().(*transport.Conn), data)
	return len(data)
}

func (relay) OnClose(c *transport.Conn, _ error) {
	if other, ok := c.State().(*transport.Conn); ok {
		other.Abort()
	}
}

// A front is the client's side of a proxy.
type front struct {
	relay
	upstream string
}

func (f front) OnOpen(c *transport.Conn) {
	c.Pause()
	Must(transport.Dial(context.Background(), c.Loop(), f.upstream, relay{}, transport.DialConfig{State: c}, func(upstream *transport.Conn, err error) {
		Must(err)
		c.SetState(upstream)
		c.Link(upstream)
		upstream.Link(c)
		c.Resume()
	}))
}

func serveProxy(job workload.Job, group *loop.Group) (Subject, error) {
	return listen(job, group, front{upstream: job.Upstream}, transport.Config{})
}
