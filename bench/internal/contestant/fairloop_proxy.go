package contestant

import (
	"context"

	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// A front is the client's side of a proxy.
type front struct {
	transport.BaseHandler
	upstream string
}

func (f front) OnOpen(c *transport.Conn) {
	c.Pause()
	Must(transport.Dial(context.Background(), c.Loop(), f.upstream, transport.BaseHandler{}, transport.DialConfig{}, func(upstream *transport.Conn, err error) {
		Must(err)
		c.Forward(upstream)
	}))
}

func serveProxy(job workload.Job, group *loop.Group) (Subject, error) {
	return listen(job, group, front{upstream: job.Upstream}, transport.Config{})
}
