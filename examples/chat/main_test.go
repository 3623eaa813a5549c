package main

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/fairtest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func join(t *testing.T, server *exampletest.Server) (first, second *exampletest.Client) {
	first = server.Dial(t)
	require.Equal(t, "* guest1 joined", first.Line())
	second = server.Dial(t)
	require.Equal(t, "* guest2 joined", second.Line())
	require.Equal(t, "* guest2 joined", first.Line())
	return first, second
}

func TestEveryoneGetsEachLine(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		first, second := join(t, server)
		second.Send("héllo %s\r\n\x1b[2J\n")
		for _, member := range []*exampletest.Client{first, second} {
			assert.Equal(t, "guest2: héllo %s", member.Line())
			assert.Equal(t, "guest2: \uFFFD[2J", member.Line())
		}
		require.NoError(t, second.Close())
		assert.Equal(t, "* guest2 left", first.Line())
	})
}

func withTwoGuests(t *testing.T, body func(t *testing.T, first, second *fairtest.Peer)) {
	exampletest.Simulate(t, listen, func(t *testing.T, k *fairtest.Kit, addr net.Addr) {
		first, second := k.Dial(addr), k.Dial(addr)
		first.Expect("* guest1 joined\n* guest2 joined\n")
		second.Expect("* guest2 joined\n")
		body(t, first, second)
	})
}

func TestLineMayComeInPieces(t *testing.T) {
	withTwoGuests(t, func(_ *testing.T, first, second *fairtest.Peer) {
		second.Trickle("héllo\r")
		first.Expect("")
		second.Send("\n")
		first.Expect("guest2: héllo\n")
	})
}

func TestLongLineDropsItsSender(t *testing.T) {
	withTwoGuests(t, func(t *testing.T, first, second *fairtest.Peer) {
		second.Send(strings.Repeat("x", maxLine+1))
		second.Expect("")
		assert.Equal(t, io.EOF, second.Err())
		second.Close()
		first.Expect("* guest2 left\n")
	})
}

func TestSlowReaderIsDropped(t *testing.T) {
	withTwoGuests(t, func(t *testing.T, talker, slow *fairtest.Peer) {
		slow.StopReading()
		halfABacklog := strings.Repeat(strings.Repeat("x", maxLine)+"\n", maxBacklog/maxLine/2)
		talker.Send(halfABacklog)
		assert.False(t, strings.Contains(talker.Received(), "left"), "it was dropped early")
		talker.Send(halfABacklog, halfABacklog)
		assert.True(t, strings.Contains(talker.Received(), "* guest2 left\n"), "it is still there")
	})
}
