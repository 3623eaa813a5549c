package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/codec"
	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestRepliesKeepTheirOrderPastEOF(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		client := server.Dial(t)
		client.Send("1000000\n" + strings.Repeat("10\n100\r\n", 4*maxPending) + "-1\n0\n")
		require.NoError(t, client.CloseWrite())
		assert.Equal(t, "78498\n"+strings.Repeat("4\n25\n", 4*maxPending)+
			"error: \"-1\" is not a number from 0 to 10000000\n0\n", client.Rest())
		assert.NoError(t, server.Stop())
	})
}

func TestRefusalKeepsItsPlace(t *testing.T) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		pool, err := loop.NewPool(loop.PoolConfig{Workers: 1, QueueSize: 1})
		require.NoError(t, err)
		client := k.Connect(codec.NewHandler(codec.Line{}, service{pool: pool}), transport.Config{})
		// One read is one batch of frames, and no result is delivered inside it.
		client.Send("10\n100\n1000\n2\n")
		client.Expect("4\n25\nerror: " + loop.ErrPoolFull.Error() + "\n1\n")
	})
}
