package contestant

import (
	"hash/maphash"
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// bulletinGap makes the broadcasts outrun the slowest listeners.
const bulletinGap = 100 * time.Millisecond

// serveSoak listens in the clear and under TLS. It echoes, on half of the connections
// from goroutines, and broadcasts to those that ask.
func serveSoak(job workload.Job, group *loop.Group) (Subject, error) {
	var room transport.Group
	seed, work := maphash.MakeSeed(), startWorkers(write)
	handler := transport.HandlerFunc(func(c *transport.Conn, input []byte) int {
		switch {
		case input[0] == wire.Join:
			room.Join(c)
		case maphash.Comparable(seed, c)%2 == 0:
			work(c, input)
		default:
			write(c, input)
		}
		return len(input)
	})
	go func() {
		for n := uint64(1); ; n++ {
			Must(room.Broadcast(wire.Bulletin(n)))
			time.Sleep(bulletinGap)
		}
	}()
	config, err := wire.TLSConfig()
	if err != nil {
		return Subject{}, err
	}
	secure, err := listen(job, group, handler, transport.Config{TLS: config})
	if err != nil {
		return Subject{}, err
	}
	subject, err := listen(job, group, handler, transport.Config{})
	subject.SideAddr = secure.Addr
	return subject, err
}
