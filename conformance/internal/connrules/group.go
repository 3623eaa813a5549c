package connrules

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var groupRules = []rule{
	{"Groups/Membership", (*scene).groupMembership},
	{"Groups/OneOrderThatKeepsEachSenders", (*scene).groupOrder},
	{"Groups/OwnLoopKeepsOrderWithWrites", (*scene).groupOrderWithWrites},
	{"Groups/LoopsBurstIsOneSendElsewhere", (*scene).groupBurstIsOneSend},
	{"Groups/CallsTakeEffectInOrder", (*scene).groupCallsInOrder},
	{"Groups/GoodbyePrecedesEveryClose", (*scene).groupGoodbye},
	{"Groups/SlowMemberHoldsUpNobody", (*scene).groupSlowMember},
	{"Groups/StuckLoopHasABound", (*scene).groupStuckLoop},
	{"Groups/ChurnRacesBroadcasts", (*scene).groupChurn},
	{"Groups/BurstIsServedInTurns", (*scene).groupBurst},
	{"Groups/PanicClosesOneMember", (*scene).groupPanic},
}

// A room is a group whose members have joined in OnOpen.
type room struct {
	transport.Group
	s       *scene
	server  *transport.Server
	members []*watched
	peers   []*farEnd
}

func (s *scene) room(loops loop.Set, size int, options transport.Options) *room {
	r, h := &room{s: s}, s.spy(nil)
	h.onOpen = func(c *transport.Conn) { assert.True(s, r.Join(c)) }
	h.onClose = func(c *transport.Conn) { assert.NotContains(s, slices.Collect(r.All()), c) }
	r.server = s.listenOn(loops, s.address("unix"), h, transport.Config{Options: options})
	for range size {
		w, peer := s.join(r.server, h)
		r.members, r.peers = append(r.members, w), append(r.peers, peer)
	}
	return r
}

func (r *room) tell(text string) { assert.NoError(r.s, r.Broadcast([]byte(text))) }

func (s *scene) groupMembership() {
	r := s.room(s.group(2), 3, transport.Options{})
	first, second, third := r.members[0].Conn, r.members[1].Conn, r.members[2].Conn
	assert.False(s, r.Join(first))
	assert.True(s, r.Leave(second))
	assert.False(s, r.Leave(second))
	assert.ElementsMatch(s, []*transport.Conn{first, third}, slices.Collect(r.All()))

	var other transport.Group
	assert.NoError(s, other.Broadcast([]byte("to nobody")))
	assert.True(s, other.Join(third))
	r.peers[2].hangUp()
	r.members[2].closesWith(io.EOF)
	assert.False(s, r.Join(third))
	assert.Equal(s, []int{1, 0}, []int{r.Len(), other.Len()})

	message := []byte("copied")
	require.NoError(s, r.Broadcast(message))
	clear(message)
	r.peers[0].hear("copied")
}

// Senders are on goroutines and on each loop. Sizes are on both sides of every threshold for
// copying and joining.
func (s *scene) groupOrder() {
	const senders, each = 4, 200
	loops := s.group(2)
	r := s.room(loops, 4, transport.Options{})
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for n := range each {
				send := func() { r.tell(fmt.Sprintf("%d %d %*s\n", sender, n, []int{1, 600, 1, 1, 17 * kib}[n%5], "")) }
				if sender < len(loops.Loops()) {
					assert.NoError(s, loops.Loops()[sender].Execute(send))
				} else {
					send()
				}
			}
		})
	}
	var (
		heard []byte
		next  [senders]int
	)
	for lines := bufio.NewReader(r.peers[0]); slices.Min(next[:]) < each; {
		var sender, n int
		line, err := lines.ReadBytes('\n')
		require.NoError(s, err)
		_, err = fmt.Sscan(string(line), &sender, &n)
		require.NoError(s, err)
		require.Equal(s, next[sender], n)
		next[sender], heard = n+1, append(heard, line...)
	}
	sending.Wait()
	for _, peer := range r.peers[1:] {
		peer.expect(heard)
	}
}

func (s *scene) groupOrderWithWrites() {
	r := s.room(s.loop(), 1, transport.Options{})
	s.on(func() {
		fmt.Fprint(r.members[0], "a")
		r.tell("b")
		fmt.Fprint(r.members[0], "c")
	})
	r.peers[0].hear("abc")
}

func (s *scene) groupBurstIsOneSend() {
	var sends atomic.Int64
	s.tap.OnSend = func(backend.Socket, [][]byte) { sends.Add(1) }
	r := s.room(s.group(2), 2, transport.Options{})
	elsewhere := r.members[1].Loop()
	s.clock.Pass(s, elsewhere, 0)
	looptest.On(s, r.members[0].Loop(), func() {
		for range 3 {
			r.tell("x")
			s.clock.Pass(s, elsewhere, 0) // it has every chance to send early
		}
	})
	r.peers[0].hear("xxx")
	r.peers[1].hear("xxx")
	assert.EqualValues(s, 2, sends.Load())
}

func (s *scene) groupCallsInOrder() {
	r := s.room(s.loop(), 2, transport.Options{})
	guest := r.members[1].Conn
	release := looptest.Block(s, s.loop())
	r.tell("a")
	r.Leave(guest)
	r.tell("b")
	r.Join(guest)
	require.NoError(s, r.Each(func(c *transport.Conn) {
		if fmt.Fprint(c, "c"); c == guest {
			r.tell("e")
		}
	}))
	r.tell("d")
	release()
	r.peers[0].hear("abcde")
	r.peers[1].hear("acde")
}

func (s *scene) groupGoodbye() {
	for name, end := range map[string]func(*room, *watched) error{
		"Close":         func(_ *room, w *watched) error { return w.Close() },
		"CloseWrite":    func(_ *room, w *watched) error { return w.CloseWrite() },
		"CloseWhenDone": func(_ *room, w *watched) error { w.CloseWhenDone(); return nil },
		"a task":        func(_ *room, w *watched) error { return w.Loop().Execute(func() { assert.NoError(s, w.Close()) }) },
		"Leave":         func(r *room, w *watched) error { r.Leave(w.Conn); return w.Close() },
		"Each": func(r *room, _ *watched) error {
			return r.Each(func(c *transport.Conn) { assert.NoError(s, c.Close()) })
		},
	} {
		s.Log("by", name)
		r := s.room(s.loop(), 1, transport.Options{})
		release := looptest.Block(s, s.loop())
		for range 20 * kib { // more than a turn serves
			require.NoError(s, r.Each(func(*transport.Conn) {}))
		}
		r.tell("goodbye")
		require.NoError(s, end(r, r.members[0]))
		release()
		r.peers[0].hear("goodbye")
		r.peers[0].expectEOF()
	}
}

func (s *scene) groupSlowMember() {
	r := s.room(s.group(2), 3, transport.Options{MaxOutput: mib})
	for range 64 {
		require.NoError(s, r.Broadcast(rig.Payload(64*kib)))
		r.peers[1].expect(rig.Payload(64 * kib))
		r.peers[2].expect(rig.Payload(64 * kib))
	}
	r.members[0].closesWith(transport.ErrOutputLimit)
	assert.Equal(s, 2, r.Len())
}

func (s *scene) groupStuckLoop() {
	r := s.room(s.loop(), 1, transport.Options{MaxOutput: 128 * mib})
	heap, taken := s.gauge(), 0
	release := looptest.Block(s, s.loop())
	for ; r.Broadcast(rig.Payload(mib)) == nil; taken++ {
		require.Less(s, taken, 100, "the group takes messages without end")
	}
	assert.ErrorIs(s, r.Broadcast([]byte("refused")), transport.ErrBackpressure)
	assert.Less(s, looptest.LiveHeap()-heap.start, int64(66*mib))
	release()
	for range taken {
		r.peers[0].expect(rig.Payload(mib))
	}
	r.tell("again")
	r.peers[0].hear("again")
	heap.requireWithin(0, 1, plainCost)
}

// A steady member misses nothing. One that comes and goes sees runs of whole messages, in order.
func (s *scene) groupChurn() {
	const doomed = 16
	r := s.room(s.group(2), 2+doomed, transport.Options{})
	restless := r.members[1].Conn
	var churning sync.WaitGroup
	for _, w := range r.members[2:] {
		churning.Go(func() {
			for n := 0; !w.Closed(); n++ {
				r.Leave(w.Conn)
				if r.Join(w.Conn); n == int(w.ID()%doomed)*10 {
					w.Abort()
					<-w.ended
				}
			}
		})
	}
	var all, seen bytes.Buffer
	for n := range 2000 {
		message := fmt.Sprintln(n)
		if all.WriteString(message); n%3 == 0 {
			r.Leave(restless)
		} else {
			r.Join(restless)
			seen.WriteString(message)
		}
		r.tell(message)
	}
	churning.Wait()
	r.peers[0].expect(all.Bytes())
	r.peers[1].expect(seen.Bytes())
	assert.Equal(s, 2, r.Len())
}

// The first visit queues a task, which runs only if the loop goes on to another round.
func (s *scene) groupBurst() {
	const members, calls = 8, 100 * kib
	r := s.room(s.loop(), members, transport.Options{})
	var visits atomic.Int64
	visitsByThen := make(chan int64, 1)
	visit := func(*transport.Conn) {
		if visits.Add(1) == 1 {
			assert.NoError(s, s.loop().Execute(func() { visitsByThen <- visits.Load() }))
		}
	}
	release := looptest.Block(s, s.loop())
	for range calls {
		require.NoError(s, r.Each(visit))
	}
	release()
	assert.Less(s, looptest.Await(s, visitsByThen), int64(members*calls))
	s.until("all are served", func() bool { return visits.Load() == members*calls })
}

func (s *scene) groupPanic() {
	s.config.OnPanic = func(*loop.PanicError) {}
	r := s.room(s.loop(), 2, transport.Options{})
	require.NoError(s, r.Each(func(c *transport.Conn) {
		if c == r.members[0].Conn {
			panic("on purpose")
		}
		fmt.Fprint(c, "a")
	}))
	r.tell("b")
	r.peers[1].hear("ab")
	looptest.Await(s, r.members[0].ended)
	assert.ErrorContains(s, r.members[0].cause, "on purpose")
}
