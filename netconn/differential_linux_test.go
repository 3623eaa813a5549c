package netconn_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/netconn"
)

// An end is one side of a scenario. Its fields only decide which steps have a certain result.
// What that result is, package net decides.
type end struct {
	stream
	peer           *end
	sent, received int

	shut, closed, reset       bool
	readExpired, writeExpired bool
	// The listed differences. Package net resets a closed stream as soon as it has input, and
	// reports a reset only once.
	closedOnUnread, toldOfFailure bool
}

func (e *end) pending() int { return e.peer.sent - e.received }

func (e *end) isUnix() bool { return e.LocalAddr().Network() == "unix" }

func (e *end) canSend() bool { return !e.shut && !e.closed && !e.writeExpired }

func (e *end) canReceive() bool { return !e.closed && !e.readExpired }

var streamBytes = pattern(flood + 251)

func (e *end) write(size int) (int, error) {
	n, err := e.Write(streamBytes[e.sent%251:][:size])
	e.sent += n
	return n, err
}

// read returns whether the bytes were the right ones.
func (e *end) read(size int) (n int, right bool, err error) {
	got := make([]byte, min(size, 64<<10))
	for right = true; n < size && err == nil; {
		var more int
		more, err = e.Read(got[:min(size-n, len(got))])
		right = right && bytes.Equal(got[:more], streamBytes[e.received%251:][:more])
		n, e.received = n+more, e.received+more
	}
	return n, right, err
}

func deadline(expired bool) time.Time {
	if expired {
		return past
	}
	return time.Now().Add(looptest.Patience)
}

// A step returns what its caller saw, or nothing if it does not apply.
type step struct {
	name   string
	weight int
	run    func(e *end, size int) []any
}

var steps = []step{
	{"write", 8, func(e *end, size int) []any {
		if !e.closed && !e.writeExpired && e.peer.closed || e.canSend() && e.peer.pending()+size > 30_000 {
			return nil
		}
		n, err := e.write(size)
		return []any{n, err}
	}},
	{"read", 6, func(e *end, size int) []any {
		if e.canReceive() && e.pending() == 0 {
			return nil
		}
		n, right, err := e.read(max(min(size, e.pending()), 1))
		return []any{n, right, err}
	}},
	{"read nothing", 1, func(e *end, _ int) []any {
		n, err := e.Read(nil)
		return []any{n, err}
	}},
	{"read to the end", 4, func(e *end, _ int) []any {
		if !e.canReceive() || !e.peer.shut && !e.peer.closed {
			return nil
		}
		n, right, err := e.read(flood)
		either := e.peer.closedOnUnread || e.toldOfFailure && (e.peer.reset && !e.peer.shut || e.isUnix())
		if e.toldOfFailure = e.toldOfFailure || e.peer.reset; either && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
			return []any{n, right, "EOF or reset"}
		}
		return []any{n, right, err}
	}},
	{"read until the deadline", 1, func(e *end, _ int) []any {
		if e.closed || e.pending() > 0 || e.peer.shut || e.peer.closed {
			return nil
		}
		e.readExpired = true
		return []any{e.SetReadDeadline(time.Now().Add(2 * time.Millisecond)), readOne(e)}
	}},
	{"write until the deadline", 1, func(e *end, _ int) []any {
		if !e.canSend() || !e.peer.canReceive() {
			return nil
		}
		e.writeExpired = true
		setErr := e.SetWriteDeadline(time.Now().Add(2 * time.Millisecond))
		var err error
		for err == nil { // the peer's buffer may have grown to hold a flood
			_, err = e.write(flood)
		}
		_, right, readErr := e.peer.read(e.peer.pending()) // which shows that the count was true
		return []any{setErr, err, right, readErr}
	}},
	{"transfer", 1, func(e *end, size int) []any {
		if !e.canSend() || !e.peer.canReceive() {
			return nil
		}
		size *= 50
		due := e.peer.pending() + size
		written := background(func() error {
			_, err := e.write(size)
			return err
		})
		n, right, err := e.peer.read(due)
		return []any{n == due, right, err, <-written}
	}},
	{"write until it fails", 3, func(e *end, _ int) []any {
		if !e.canSend() || !e.peer.closed {
			return nil
		}
		var err error
		for err == nil {
			_, err = e.write(64 << 10)
		}
		if e.toldOfFailure = true; e.peer.closedOnUnread && (errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)) {
			return []any{"broken or reset"}
		}
		return []any{err}
	}},
	{"set the read deadline", 2, func(e *end, size int) []any {
		e.readExpired = size%3 == 1
		return []any{e.readExpired, e.SetReadDeadline(deadline(e.readExpired))}
	}},
	{"set the write deadline", 2, func(e *end, size int) []any {
		e.writeExpired = size%3 == 1
		return []any{e.writeExpired, e.SetWriteDeadline(deadline(e.writeExpired))}
	}},
	{"half-close", 1, func(e *end, _ int) []any {
		if !e.closed && (e.shut || e.peer.closed) {
			return nil // the socket may be disconnected, which only package net calls an error
		}
		e.shut = e.shut || !e.closed
		return []any{e.CloseWrite()}
	}},
	{"close", 1, func(e *end, _ int) []any {
		if !e.closed {
			e.closed, e.closedOnUnread = true, e.pending() > 0
		}
		return []any{e.Close()}
	}},
	{"reset", 1, func(e *end, _ int) []any {
		if e.closed || e.isUnix() {
			return nil
		}
		e.closed, e.reset = true, true
		return []any{e.stream.(interface{ SetLinger(int) error }).SetLinger(0), e.Close()}
	}},
}

// particulars are the ports and paths in an address or an error.
var particulars = regexp.MustCompile(`:\d+|/\S+/socket\d+`)

func describeResults(results []any) string {
	for _, result := range slices.Clone(results) {
		if err, ok := result.(error); ok {
			netErr, isNet := errors.AsType[net.Error](err)
			results = append(results, fmt.Sprintf("%T", err), isNet && netErr.Timeout(), errors.Is(err, net.ErrClosed), errors.Is(err, os.ErrDeadlineExceeded))
		}
	}
	return particulars.ReplaceAllString(fmt.Sprint(results), "")
}

// play returns a scenario's transcript.
func play(seed uint64, dialled, accepted net.Conn, settle func()) (transcript []string) {
	ends := [2]*end{{stream: dialled.(stream)}, {stream: accepted.(stream)}}
	for i, e := range ends {
		defer e.Close()
		e.peer = ends[1-i]
		local, remote := e.LocalAddr(), e.RemoteAddr()
		transcript = append(transcript, describeResults([]any{
			fmt.Sprintf("%T %T", local, remote), local.Network(), local, remote.Network(), remote, e.SetDeadline(deadline(false)),
		}))
	}
	var urn []step
	for _, s := range steps {
		urn = append(urn, slices.Repeat([]step{s}, s.weight)...)
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for range 60 {
		side, s, size := random.IntN(2), urn[random.IntN(len(urn))], 1+random.IntN(1<<random.IntN(15))
		if results := s.run(ends[side], size); results != nil {
			transcript = append(transcript, fmt.Sprint(side, " ", s.name, " ", describeResults(results)))
			settle()
		}
	}
	return transcript
}

// connect makes a pair in which each end is on l, or of package net.
func connect(t *testing.T, l *loop.Loop, network, address string, dialsOnLoop, acceptsOnLoop bool) (dialled, accepted net.Conn) {
	var listener net.Listener
	var err error
	if acceptsOnLoop {
		listener, err = netconn.Listen(l, network+"://"+address, netconn.Config{})
	} else {
		listener, err = net.Listen(network, address)
	}
	require.NoError(t, err)
	defer listener.Close()
	dial := new(net.Dialer).DialContext
	if dialsOnLoop {
		dial = netconn.Dialer{Loops: l}.DialContext
	}
	dialled, err = dial(t.Context(), network, listener.Addr().String())
	require.NoError(t, err)
	accepted, err = listener.Accept()
	require.NoError(t, err)
	return dialled, accepted
}

func TestScenariosRunAsOnNet(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		l, folder, sockets := looptest.Start(t, loop.Config{Backend: kind}), t.TempDir(), 0
		// A close takes a task, a cancelled receive and a flush.
		settle := func() {
			for range 4 {
				_, _ = loop.Call(t.Context(), l, func() (struct{}, error) { return struct{}{}, nil })
			}
		}
		var scenarios sync.WaitGroup // all at once, since some wait a second for a close to end
		defer scenarios.Wait()
		for seed := range uint64(*seeds) {
			network := []string{"tcp", "tcp", "tcp4", "unix"}[seed%4]
			var pairs [4][2]net.Conn
			for i := range pairs {
				address := "127.0.0.1:0"
				if sockets++; network == "unix" {
					address = filepath.Join(folder, fmt.Sprint("socket", sockets))
				}
				pairs[i][0], pairs[i][1] = connect(t, l, network, address, i&1 != 0, i&2 != 0)
			}
			scenarios.Go(func() {
				want := play(seed, pairs[0][0], pairs[0][1], func() {})
				for _, pair := range pairs[1:] {
					scenarios.Go(func() {
						assert.Equal(t, want, play(seed, pair[0], pair[1], settle), "seed %d: %T to %T", seed, pair[0], pair[1])
					})
				}
			})
		}
	})
}

var seeds = flag.Int("seeds", 24, "how many scenarios to compare with package net")
