package contestant

import (
	"bytes"
	"sync"

	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

// broadcastService has those who greet it join, and sends any other message to all.
func broadcastService(size int, join func(*transport.Conn), send func([]byte)) Service[*transport.Conn] {
	messages := eachMessage(size, func(_ *transport.Conn, message []byte) { send(message) })
	return func(c *transport.Conn, input []byte) int {
		if input[0] != wire.JoinFirst && input[0] != wire.Join {
			return messages(c, input)
		}
		join(c)
		write(c, input[:1])
		return 1
	}
}

func serveGroup(job workload.Job, group *loop.Group) (Subject, error) {
	var room transport.Group
	service := broadcastService(job.Size, func(c *transport.Conn) { room.Join(c) }, func(message []byte) { Must(room.Broadcast(message)) })
	return listen(job, group, &serviceHandler{service: service}, transport.Config{})
}

// A lockedRoom is what a user would write in place of a transport.Group.
type lockedRoom struct {
	serviceHandler
	mu      sync.Mutex
	members map[*transport.Conn]struct{}
}

func (r *lockedRoom) join(c *transport.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members[c] = struct{}{}
}

func (r *lockedRoom) OnClose(c *transport.Conn, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, c)
}

func (r *lockedRoom) send(message []byte) {
	shared := bytes.Clone(message)
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.members {
		writeShared(c, shared)
	}
}

func serveLockedRoom(job workload.Job, group *loop.Group) (Subject, error) {
	room := &lockedRoom{members: map[*transport.Conn]struct{}{}}
	room.service = broadcastService(job.Size, room.join, room.send)
	return listen(job, group, room, transport.Config{})
}
