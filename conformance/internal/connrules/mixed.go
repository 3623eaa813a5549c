package connrules

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var mixedRules = across("Load/MixedUse", (*scene).mixedUse, everyMedium...)

// mixedUse has goroutines write in every way and pause at random, while the peers
// upload. Both streams must arrive whole.
func (s *scene) mixedUse(m medium) {
	rig.WritesOutlastFIN.Need(s)
	const size = 600 * kib
	data, h := rig.Payload(size), eofSpy{s.spy(func(_ *transport.Conn, data []byte) int { return min(len(data), 5000) })}
	options := transport.Options{HighWatermark: 32 * kib, KeepReading: true, Socket: transport.SocketOptions{SendBuffer: 64 * kib}}
	at, file := s.serve(s.group(2), m, h, transport.Config{Options: options}), s.tempFile(data)
	ctx := looptest.Context(s)
	var (
		results []func() error
		conns   []*watched
	)
	for seed := range rig.Effort(12, 3) {
		peer := at.visit()
		w := h.next()
		conns = append(conns, w)
		results = append(results,
			s.background(func() error { return errors.Join(peer.write(data), peer.CloseWrite()) }),
			s.background(func() error {
				if err := peer.match(data); err != nil {
					return err
				}
				_, err := peer.Read(make([]byte, 1))
				if errors.Is(err, io.EOF) {
					return nil
				}
				return errors.Join(errors.New("the stream did not end"), err)
			}),
			s.background(func() error {
				return errors.Join(writeAtRandom(ctx, w.Conn, rand.New(rand.NewPCG(uint64(seed), 0)), data, file), w.CloseWrite())
			}))
	}
	for _, result := range results {
		require.NoError(s, result())
	}
	for _, w := range conns {
		w.closesWith(io.EOF)
		w.awaitInput(data)
	}
}

// writeAtRandom sends data, which is also what file holds.
func writeAtRandom(ctx context.Context, c *transport.Conn, random *rand.Rand, data []byte, file *os.File) error {
	for at := 0; at < len(data); {
		offset := at
		part := data[at:min(at+1+random.IntN(1<<random.IntN(18)), len(data))]
		at += len(part)
		write := []func() error{
			func() error { return writeError(c, part) },
			func() error { return c.WriteShared(part) },
			func() error { return c.SendFile(file, int64(offset), int64(len(part))) },
			func() error {
				_, err := c.Writev(part[:len(part)/2], nil, part[len(part)/2:])
				return err
			},
		}[random.IntN(4)]
		var err error
		switch random.IntN(4) {
		case 0:
			err = write()
		case 1:
			err = c.WriteWait(ctx, part)
		case 2:
			_, err = loop.Call(ctx, c.Loop(), func() (struct{}, error) { return struct{}{}, write() })
		default:
			resume := c.Suspend()
			err = errors.Join(write(), c.Loop().Execute(resume))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
