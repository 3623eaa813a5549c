package connrules

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/transport"
)

var writeRules = []rule{
	{"Connections/Writes/GoroutineThenLoop", (*scene).goroutineThenLoop},
	{"Connections/Writes/LargeAndSmallInTurn", overBoth((*scene).largeAndSmallInTurn)},
	{"Connections/Writes/SliceCanBeReused", (*scene).sliceCanBeReused},
	{"Connections/Writes/RaceWithClose", overBoth((*scene).writesRaceClose)},
	{"Connections/Writes/LargeWriteOnOpen", (*scene).largeWriteOnOpen},
	{"Connections/Writes/UnsendableBytesClose", (*scene).unsendableBytes},
	{"Connections/Writes/SharedBuffer", (*scene).sharedBuffer},
	{"Connections/Writes/SendFile", overBoth((*scene).sendFile)},
	{"Connections/Writes/FileShorterThanPromised", (*scene).shortFile},
	{"Connections/Writes/WaitingFilesAreBounded", (*scene).waitingFiles},
}

func (s *scene) goroutineThenLoop() {
	const turns = 200
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	for range turns {
		// The task is running before the first write, so it would overtake a write
		// that went through the task queue.
		running, written, done := make(chan struct{}), make(chan struct{}), make(chan error)
		require.NoError(s, s.loop().Execute(func() {
			close(running)
			<-written
			done <- writeError(w.Conn, []byte("b"))
		}))
		looptest.Await(s, running)
		assert.NoError(s, writeError(w.Conn, []byte("a")))
		close(written)
		require.NoError(s, looptest.Await(s, done))
	}
	peer.hear(strings.Repeat("ab", turns))
}

// largeAndSmallInTurn mixes the writes that a goroutine sends itself with those that
// the loop sends, on a socket that keeps filling up.
func (s *scene) largeAndSmallInTurn(network string) {
	w, peer := s.pair(network, s.spy(nil), transport.Options{Socket: transport.SocketOptions{SendBuffer: 64 * kib}})
	stream := rig.Payload(4 * mib)
	wait := s.background(func() error {
		sizes := rand.New(rand.NewPCG(1, 2))
		for rest := stream; len(rest) > 0; {
			n := min(len(rest), 1+sizes.IntN(1<<sizes.IntN(20)))
			if err := w.WriteWait(s.Context(), rest[:n]); err != nil {
				return err
			}
			rest = rest[n:]
		}
		return w.Close()
	})
	peer.expect(stream)
	peer.expectEOF()
	require.NoError(s, wait())
}

func (s *scene) sliceCanBeReused() {
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	release := looptest.Block(s, s.loop())
	scratch := bytes.Clone(rig.Payload(100 * kib))
	w.send(scratch[:50*kib])
	n, err := w.Writev(scratch[50*kib:60*kib], nil, scratch[60*kib:])
	require.NoError(s, err)
	assert.Equal(s, 50*kib, n)
	clear(scratch)
	release()
	peer.expect(rig.Payload(100 * kib))
}

// writesRaceClose also checks that no write comes between the parts of a Writev.
func (s *scene) writesRaceClose(network string) {
	const writers, most = 4, 5000
	for range rig.Effort(10, 2) {
		w, peer := s.pair(network, s.spy(nil), transport.Options{})
		var (
			accepted, arrived [writers]uint16
			all               sync.WaitGroup
		)
		for id := range byte(writers) {
			all.Go(func() {
				for ; accepted[id] < most; accepted[id]++ {
					if id == 0 && accepted[id] == 200 {
						assert.NoError(s, w.Close())
					}
					if _, err := w.Writev([]byte{id}, binary.BigEndian.AppendUint16(nil, accepted[id])); err != nil {
						assert.ErrorIs(s, err, net.ErrClosed)
						return
					}
					runtime.Gosched()
				}
			})
		}
		stream, err := io.ReadAll(peer)
		all.Wait()
		require.NoError(s, err)
		for record := range slices.Chunk(stream, 3) {
			if id := record[0]; id >= writers || binary.BigEndian.Uint16(record[1:]) != arrived[id] {
				s.Fatalf("record %v is out of order", record)
			}
			arrived[record[0]]++
		}
		assert.Equal(s, accepted, arrived)
		peer.hangUp()
		w.closesWith(net.ErrClosed)
	}
}

func (s *scene) largeWriteOnOpen() {
	h := s.spy(nil)
	h.onOpen = func(c *transport.Conn) { assert.NoError(s, writeError(c, rig.Payload(6*mib))) }
	_, peer := s.pair("tcp", h, transport.Options{})
	peer.expect(rig.Payload(6 * mib))
}

func (s *scene) unsendableBytes() {
	rig.UnixSockets.Need(s)
	w, peer := s.pair("unix", eofSpy{s.spy(nil)}, transport.Options{})
	peer.hangUp()
	w.await("eof")
	w.say("to nobody")
	w.closesWith(syscall.EPIPE)
}

func (s *scene) sharedBuffer() {
	h := s.spy(nil)
	server := s.listen("unix", h, transport.Options{})
	var peers []*farEnd
	for range 8 {
		w, peer := s.join(server, h)
		require.NoError(s, w.WriteShared(rig.Payload(overfull)))
		require.Zero(s, s.blocks.Load(), "the buffer was copied")
		peers = append(peers, peer)
	}
	for _, peer := range peers {
		peer.expect(rig.Payload(overfull))
	}

	// More parts than one send takes.
	const part, parts = 600, 2*backend.MaxParts + 1
	w, peer := s.join(server, h)
	s.on(func() {
		for piece := range slices.Chunk(rig.Payload(part*parts), part) {
			assert.NoError(s, w.WriteShared(piece))
		}
	})
	peer.expect(rig.Payload(part * parts))
}

func (s *scene) sendFile(network string) {
	w, peer := s.pair(network, s.spy(nil), transport.Options{})
	for _, size := range []int{0, 1, 32 * kib, 32*kib + 1, 3 * mib} {
		const offset = 7
		file := s.tempFile(rig.Payload(offset + size + 1))
		w.say("head")
		require.NoError(s, w.SendFile(file, offset, int64(size)))
		require.NoError(s, file.Close())
		w.say("tail")
		peer.hear("head")
		peer.expect(rig.Payload(offset + size)[offset:])
		peer.hear("tail")
	}
}

func (s *scene) shortFile() {
	w, peer := s.pair("tcp", s.spy(nil), transport.Options{})
	file := s.tempFile(rig.Payload(mib))
	assert.ErrorIs(s, w.SendFile(file, mib-10, 11), io.ErrUnexpectedEOF)
	assert.ErrorIs(s, w.SendFile(file, 0, mib+1), io.ErrUnexpectedEOF)
	assert.Error(s, w.SendFile(file, -1, 1))
	w.say("still open")
	peer.hear("still open")

	release := looptest.Block(s, s.loop())
	require.NoError(s, w.SendFile(file, 0, mib))
	require.NoError(s, w.SendFile(file, 0, mib))
	require.NoError(s, file.Truncate(kib))
	release()
	w.closesWith(io.ErrUnexpectedEOF)
	peer.expectReset()
	s.rests()
}

// waitingFiles stands for a client that pipelines downloads and never reads.
func (s *scene) waitingFiles() {
	const allowed = 8 + mib/(64*kib)
	w, _ := s.pair("tcp", s.spy(nil), transport.Options{MaxOutput: mib})
	file := s.tempFile(rig.Payload(mib))
	release := looptest.Block(s, s.loop())
	for range allowed + 1 {
		assert.NoError(s, w.SendFile(file, 0, mib))
	}
	assert.ErrorIs(s, w.SendFile(file, 0, mib), transport.ErrOutputLimit)
	release()
	w.closesWith(transport.ErrOutputLimit)
}
