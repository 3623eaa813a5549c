package uring

import (
	"golang.org/x/sys/unix"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/fifo"
	"github.com/fairloop/fairloop/internal/ops"
	"github.com/fairloop/fairloop/internal/sys"
)

// maxSend keeps a length, and the count that comes back, within 32 signed bits.
const maxSend = 1 << 30

// A sendBatch holds the sends of one Flush, and with them the memory that their
// entries point to. MSG_DONTWAIT makes each complete within the enter that
// submits it.
type sendBatch struct {
	queued  []ops.Send
	vectors []*sys.Vector
	results fifo.Queue[cqe]
}

func (b *ringBackend) Send(s backend.Socket, parts [][]byte) {
	b.sends.queued = append(b.sends.queued, ops.Send{Socket: s, Parts: parts})
}

func (b *ringBackend) Flush(deliver backend.Deliver) error {
	batch := &b.sends
	vectors, submitted := 0, 0
	for ; submitted < len(batch.queued) && b.failure == nil; submitted++ {
		s := &batch.queued[submitted]
		entry := sqe{fd: s.Socket.FD, opFlags: sys.SendFlags, userData: newTag(backend.Send, s.Socket.Slot)}
		if p := s.Parts[0]; len(s.Parts) == 1 {
			entry.opcode, entry.addr, entry.len = opSend, address(&p[0]), uint32(min(len(p), maxSend))
		} else {
			if vectors == len(batch.vectors) {
				batch.vectors = append(batch.vectors, new(sys.Vector))
			}
			entry.opcode, entry.addr = opSendmsg, address(batch.vectors[vectors].Set(s.Parts))
			vectors++
		}
		b.submit(entry)
	}
	if b.needsEnter() {
		b.enter(nil)
	}
	for batch.results.Len() < len(batch.queued) && b.failure == nil {
		b.enter(nil)
	}
	if b.failure != nil {
		b.sendWithoutRing(submitted)
	}
	for _, vector := range batch.vectors[:vectors] {
		vector.Reset()
	}
	clear(batch.queued)
	batch.queued = batch.queued[:0]
	for batch.results.Len() > 0 {
		c := batch.results.Pop()
		b.events.Sent(deliver, tag(c.userData).slot(), int(max(c.res, 0)), c.errno())
	}
	return b.failure
}

// sendWithoutRing completes the sends that a broken ring has not. One without a result has
// sent nothing, unless it was submitted and its result may be out of reach.
func (b *ringBackend) sendWithoutRing(submitted int) {
	batch, completed := &b.sends, map[uint32]bool{}
	for range batch.results.Len() {
		c := batch.results.Pop()
		completed[tag(c.userData).slot()] = true
		batch.results.Push(c)
	}
	var vector sys.Vector
	for i, s := range batch.queued {
		if completed[s.Socket.Slot] {
			continue
		}
		n, errno := 0, unix.EIO
		if i >= submitted || !b.mayHoldMore {
			n, errno = sys.Send(s.Socket.FD, s.Parts, &vector)
		}
		batch.results.Push(cqe{userData: newTag(backend.Send, s.Socket.Slot), res: int32(n) - int32(errno)})
	}
}
