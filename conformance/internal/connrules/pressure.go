package connrules

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var pressureRules = []rule{
	{"Connections/Backpressure/Watermarks", (*scene).watermarks},
	{"Connections/Backpressure/ClientNeverReads", (*scene).clientNeverReads},
	{"Connections/Backpressure/ApartFromUserPause", (*scene).pausesAreApart},
	{"Connections/Backpressure/SomeKeepReading", (*scene).someKeepReading},
	{"Connections/Backpressure/FastSourceSlowSink", (*scene).fastSourceSlowSink},
	{"Connections/Backpressure/LinksEndWithTheirSink", (*scene).linksEnd},
	{"Connections/Backpressure/WriteWait", (*scene).writeWait},
	{"Connections/Backpressure/BothEndsWriteAtOnce", (*scene).bothEndsWrite},
	{"Connections/Memory/OutputCap", (*scene).outputCap},
	{"Connections/Memory/InputCap", (*scene).inputCap},
	{"Connections/Memory/DefaultInputCap", (*scene).defaultInputCap},
	{"Connections/Memory/BudgetClosesTheLargest", (*scene).budgetClosesLargest},
}

func (s *scene) watermarks() {
	options := transport.Options{HighWatermark: 2 * mib, LowWatermark: mib / 2}
	w, peer := s.pair("unix", s.spy(nil), options)
	data := rig.Payload(2*mib + 1)
	release := looptest.Block(s, s.loop())
	require.NoError(s, w.WriteShared(data[:2*mib])) // which is always left to the loop
	require.True(s, w.Writable())
	require.NoError(s, w.TryWrite(data[2*mib:]))
	require.False(s, w.Writable(), "bytes that the loop has not seen do not count")
	assert.ErrorIs(s, w.TryWrite(data), transport.ErrBackpressure)
	assert.ErrorIs(s, w.TryWriteShared(data), transport.ErrBackpressure)
	assert.EqualValues(s, len(data), w.Unsent())
	release()

	peer.expect(data[:mib/2])
	s.settle()
	require.False(s, w.Writable(), "it is still above the low watermark")
	peer.expect(data[mib/2:])
	w.await("writable")
	assert.Equal(s, []string{"open", "unwritable", "writable"}, w.history())
	require.NoError(s, w.TryWrite([]byte("next")))
	peer.hear("next")
}

func (s *scene) clientNeverReads() {
	w, peer := s.pair("unix", s.spy(echoInput), transport.Options{})
	sent := peer.fill()
	s.rests()
	assert.Less(s, w.Unsent(), int64(mib))
	peer.expect(rig.Payload(sent))
}

func (s *scene) pausesAreApart() {
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	w.send(rig.Payload(overfull))
	peer.say("waiting")
	w.Pause()
	w.Resume()
	s.settle()
	require.Empty(s, w.taken(), "Resume ended a pause by output")
	w.Pause()
	peer.expect(rig.Payload(overfull))
	s.settle()
	require.Empty(s, w.taken(), "sent output ended the user's pause")
	w.Resume()
	w.awaitInput([]byte("waiting"))
}

func (s *scene) someKeepReading() {
	check := func(w *watched, peer *farEnd) {
		w.send(rig.Payload(overfull))
		peer.say("heard")
		w.awaitInput([]byte("heard"))
		assert.False(s, w.Writable())
	}
	check(s.pair("unix", s.spy(nil), transport.Options{KeepReading: true}))
	check(s.dialledPair("unix", s.spy(nil), transport.Options{}))
	in, _, client, _ := s.relay("unix", transport.Options{})
	check(in, client)
}

func (s *scene) fastSourceSlowSink() {
	_, out, client, upstream := s.relay("unix", transport.Options{})
	sent := client.fill()
	s.rests()
	assert.Less(s, out.Unsent(), int64(mib))
	upstream.say("the other way")
	client.hear("the other way")
	upstream.expect(rig.Payload(sent))
}

func (s *scene) linksEnd() {
	source, peer := s.pair("unix", s.spy(nil), transport.Options{})
	elsewhere, h := s.group(1), s.spy(nil)
	server := s.listenOn(elsewhere, s.address("unix"), h, transport.Config{})
	first, firstPeer := s.join(server, h)
	second, _ := s.join(server, h)
	first.send(rig.Payload(overfull))
	source.Link(first.Conn)
	source.Link(second.Conn)
	second.send(rig.Payload(overfull))
	peer.say("waiting")

	firstPeer.expect(rig.Payload(overfull))
	first.await("writable")
	s.settle()
	require.Empty(s, source.taken(), "one sink is still full")
	second.Abort()
	source.awaitInput([]byte("waiting"))
}

func (s *scene) writeWait() {
	ctx := looptest.Context(s)
	w, peer := s.pair("unix", s.spy(nil), transport.Options{})
	written := s.background(func() error {
		for chunk := range slices.Chunk(rig.Payload(4*mib), 16*kib) {
			if err := w.WriteWait(ctx, chunk); err != nil {
				return err
			}
			assert.LessOrEqual(s, w.Unsent(), int64(256*kib+len(chunk)))
		}
		return nil
	})
	w.await("unwritable")
	peer.expect(rig.Payload(4 * mib))
	require.NoError(s, written())

	w.send(rig.Payload(overfull))
	s.on(func() { assert.ErrorIs(s, w.WriteWait(ctx, rig.Payload(1)), loop.ErrWouldBlock) })
	impatient, cancel := context.WithCancel(ctx)
	cancelled := s.background(func() error { return w.WriteWait(impatient, rig.Payload(1)) })
	closed := s.background(func() error { return w.WriteWait(ctx, rig.Payload(1)) })
	s.settle()
	cancel()
	assert.ErrorIs(s, cancelled(), context.Canceled)
	require.NoError(s, w.Close())
	assert.ErrorIs(s, closed(), net.ErrClosed)
}

func (s *scene) bothEndsWrite() {
	data, whole := rig.Payload(rig.HugePayload()), make(chan bool, 2)
	server := s.listen("tcp", &exchanger{data: data, whole: whole}, transport.Options{})
	_, err := transport.DialWait(looptest.Context(s), s.loop(), schemeAddress(server.Addr()), &exchanger{data: data, whole: whole}, transport.DialConfig{})
	require.NoError(s, err)
	assert.True(s, looptest.Await(s, whole))
	assert.True(s, looptest.Await(s, whole))
}

// An exchanger writes data when its one connection opens, and expects the same.
type exchanger struct {
	transport.BaseHandler
	data  []byte
	at    int
	wrong bool
	whole chan<- bool
}

func (e *exchanger) OnOpen(c *transport.Conn) { e.wrong = c.WriteShared(e.data) != nil }

func (e *exchanger) OnData(_ *transport.Conn, data []byte) int {
	e.wrong = e.wrong || !bytes.HasPrefix(e.data[e.at:], data)
	if e.at += len(data); e.at == len(e.data) {
		e.whole <- !e.wrong
	}
	return len(data)
}

func (s *scene) outputCap() {
	for limit, options := range map[int]transport.Options{64 * mib: {}, mib: {MaxOutput: mib}} {
		w, peer := s.pair("tcp", s.spy(nil), options)
		release := looptest.Block(s, s.loop())
		for range limit / mib {
			require.NoError(s, w.WriteShared(rig.Payload(mib)))
		}
		assert.ErrorIs(s, writeError(w.Conn, rig.Payload(1)), transport.ErrOutputLimit)
		release()
		w.closesWith(transport.ErrOutputLimit)
		peer.expectReset()
	}
}

func (s *scene) inputCap() {
	options := transport.Options{MaxInput: 100}
	w, peer := s.pair("unix", s.spy(takeLine), options)
	peer.say(strings.Repeat("x", 100))
	w.staysOpen()
	peer.say("x")
	w.closesWith(transport.ErrInputLimit)

	// Short lines are within the cap, however many a pause holds back.
	w, peer = s.pair("unix", s.spy(takeLineAndPause), options)
	peer.say(strings.Repeat("line\n", 100))
	w.awaitInput([]byte("line\n"))
	w.staysOpen()
}

func (s *scene) defaultInputCap() {
	h := s.spy(func(*transport.Conn, []byte) int { return 0 })
	server := s.listen("unix", h, transport.Options{})
	w, peer := s.join(server, h)
	for range 64 {
		require.NoError(s, peer.write(rig.Payload(mib)))
	}
	s.until("the input is kept", func() bool { return server.Stats().Buffered == 64*mib })
	w.staysOpen()
	peer.say("x")
	w.closesWith(transport.ErrInputLimit)
}

func (s *scene) budgetClosesLargest() {
	h := s.spy(func(*transport.Conn, []byte) int { return 0 })
	server := s.listenOn(s.loop(), s.address("unix"), h, transport.Config{MemoryBudget: 4 * mib})
	hoarder, hoarderPeer := s.join(server, h)
	middling, _ := s.join(server, h)
	growing, _ := s.join(server, h)
	require.NoError(s, hoarderPeer.write(rig.Payload(2*mib)))
	s.until("the input is charged", func() bool { return server.Stats().Buffered == 2*mib })

	release := looptest.Block(s, s.loop())
	middling.send(rig.Payload(3 * mib / 2))
	growing.send(rig.Payload(mib))
	release()
	hoarder.closesWith(transport.ErrMemoryBudget)
	growing.staysOpen()
	assert.ErrorIs(s, writeError(growing.Conn, rig.Payload(3*mib)), transport.ErrMemoryBudget)
	growing.closesWith(transport.ErrMemoryBudget)
	middling.staysOpen()
}
