package main

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fairloop/fairloop/fairtest"
)

const testMemory = 1000

// A console runs commands on a server without a socket, on a clock of its own.
type console struct {
	server
	kit *fairtest.Kit
	t   *testing.T
}

func withConsole(t *testing.T, body func(t *testing.T, c *console)) {
	fairtest.Run(t, func(t *testing.T, k *fairtest.Kit) {
		body(t, &console{server{store: newStore(k.Loop(), testMemory)}, k, t})
	})
}

func (c *console) expect(command, reply string) {
	c.t.Helper()
	words := bytes.Split([]byte(command), []byte(" "))
	c.kit.Do(func() {
		c.replies = nil
		c.execute(words[0], words[1:])
	})
	assert.Equal(c.t, reply+"\r\n", string(c.replies), command)
}

func TestCommands(t *testing.T) {
	withConsole(t, func(_ *testing.T, c *console) {
		c.expect("pInG", "+PONG")
		c.expect("PING hi", "$2\r\nhi")
		c.expect("ECHO ", "$0\r\n")
		c.expect("GET k", "$-1")
		c.expect("INCR k", ":1")
		c.expect("SET k -2", "+OK")
		c.expect("INCR k", ":-1")
		c.expect("GET k", "$2\r\n-1")
		c.expect("GET K", "$-1")
		c.expect("SET k 01", "+OK")
		c.expect("INCR k", "-"+notInteger)
		c.expect("SET k 9223372036854775807", "+OK")
		c.expect("INCR k", "-ERR increment or decrement would overflow")
		c.expect("DEL k k other", ":1")
		c.expect("SET k v EX", "-ERR syntax error")
		c.expect("SET k v EX soon", "-"+notInteger)
		c.expect("SET k v PX 0", "-ERR invalid expire time in 'set' command")
		c.expect("SET k v EX 9223372036854775807", "-ERR invalid expire time in 'set' command")
		c.expect("GET k", "$-1")
		c.expect("GET", `-ERR unknown command or wrong number of arguments for "GET"`)
		c.expect("x\r\n+OK", `-ERR unknown command or wrong number of arguments for "x\r\n+OK"`)
	})
}

func TestExpiry(t *testing.T) {
	withConsole(t, func(t *testing.T, c *console) {
		c.expect("SET counter 1 px 1001", "+OK")
		c.expect("INCR counter", ":2")
		c.expect("SET unread v EX 2", "+OK")
		c.expect("SET kept v EX 1", "+OK")
		c.expect("SET kept v", "+OK")
		c.kit.Advance(time.Second)
		c.expect("GET counter", "$1\r\n2")
		c.kit.Advance(time.Millisecond)
		c.expect("GET counter", "$-1")

		c.kit.Advance(time.Minute)
		c.expect("DEL kept", ":1")
		c.kit.Do(func() {
			assert.Empty(t, c.store.entries)
			assert.Equal(t, testMemory, c.store.room)
		})
	})
}

func TestMemoryIsBounded(t *testing.T) {
	withConsole(t, func(_ *testing.T, c *console) {
		large := strings.Repeat("v", testMemory-cost(1, 0))
		c.expect("SET a "+large, "+OK")
		c.expect("SET a "+large+"v", "-"+outOfMemory)
		c.expect("INCR b", "-"+outOfMemory)
		c.expect("SET a small", "+OK")
		c.expect("INCR b", ":1")
	})
}

func TestKnownKeysCostNoAllocation(t *testing.T) {
	withConsole(t, func(t *testing.T, c *console) {
		input := []byte("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n1\r\nGET k\r\n")
		var p parser
		c.kit.Do(func() {
			assert.Zero(t, testing.AllocsPerRun(100, func() {
				c.replies = c.replies[:0]
				for at, size := 0, 0; at < len(input); at += size {
					c.args, size, _ = p.parse(input[at:], c.args[:0])
					c.execute(c.args[0], c.args[1:])
				}
			}))
		})
		assert.Equal(t, "+OK\r\n$1\r\n1\r\n", string(c.replies))
	})
}
