package main

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/examples/internal/exampletest"
	"github.com/fairloop/fairloop/fairtest"
)

func TestMain(m *testing.M) { exampletest.Main(m, main) }

func TestPipelineWithLargeValues(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		client := server.Dial(t)
		value := fmt.Sprintf("$%d\r\n%s\r\n", 1<<20, strings.Repeat("\r\n", 1<<19))
		client.Send("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + value + strings.Repeat("get k\r\nping\n", 8))
		require.NoError(t, client.CloseWrite())
		assert.True(t, client.Rest() == "+OK\r\n"+strings.Repeat(value+"+PONG\r\n", 8), "the replies differ")
	})
}

func TestProtocolErrorClosesOneConnection(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		good, bad := server.Dial(t), server.Dial(t)
		bad.Send("PING\r\n*1\r\n$999999999\r\nPING\r\n")
		assert.Equal(t, "+PONG\r\n-ERR Protocol error: invalid bulk length\r\n", bad.Rest())
		good.Send("PING\r\n")
		assert.Equal(t, "+PONG", good.Line())
	})
}

func redis(t *testing.T, server *exampletest.Server, program string, args ...string) string {
	host, port, err := net.SplitHostPort(server.Addr)
	require.NoError(t, err)
	return exampletest.Run(t, program, append([]string{"-h", host, "-p", port}, args...)...)
}

func TestRedisClients(t *testing.T) {
	exampletest.Each(t, func(t *testing.T, server *exampletest.Server) {
		assert.Equal(t, "OK\n", redis(t, server, "redis-cli", "set", "a key", "a value", "ex", "100"))
		assert.Equal(t, "a value\n", redis(t, server, "redis-cli", "get", "a key"))
		for _, depth := range []string{"1", "16"} {
			redis(t, server, "redis-benchmark", "-t", "ping,set,get,incr", "-n", "640", "-c", "4", "-P", depth, "-q")
		}
		assert.Equal(t, "1280\n", redis(t, server, "redis-cli", "get", "counter:__rand_int__"))
	})
}

func TestKeyExpires(t *testing.T) {
	exampletest.Simulate(t, listen, func(_ *testing.T, k *fairtest.Kit, addr net.Addr) {
		client := k.Dial(addr)
		client.Trickle("SET k v EX 86400\r\n")
		k.Advance(24*time.Hour - time.Second)
		client.Send("GET k\r\n")
		k.Advance(time.Second)
		client.Send("GET k\r\n")
		client.Expect("+OK\r\n$1\r\nv\r\n$-1\r\n")
	})
}
