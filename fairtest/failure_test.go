//go:build !wasm

package fairtest_test

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/fairtest"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

func feed(k *fairtest.Kit, onData func(c *transport.Conn)) {
	k.Connect(transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
		onData(c)
		return len(data)
	}), transport.Config{}).Send("x")
}

func leakedGoroutine() { <-make(chan struct{}) }

// mistakes are tests that must fail, each with what its output must say.
var mistakes = map[string]struct {
	says string
	body func(t *testing.T, k *fairtest.Kit)
}{
	"FatalInHandler": {"the handler's own words", func(t *testing.T, k *fairtest.Kit) {
		feed(k, func(*transport.Conn) { t.Fatal("the handler's own words") })
		t.Log("carried on")
	}},
	"FatalInTimerBesideATicker": {"the timer's own words", func(t *testing.T, k *fairtest.Kit) {
		_, _ = k.NewLoop(loop.Config{}).ScheduleAtFixedRate(time.Second, time.Second, func() {})
		_, _ = k.Loop().Schedule(time.Second, func() { t.Fatal("the timer's own words") })
		k.Advance(time.Minute)
		t.Log("carried on")
	}},
	"FatalInCall": {"the task's own words", func(t *testing.T, k *fairtest.Kit) {
		_, _ = loop.Call(t.Context(), k.Loop(), func() (int, error) {
			t.Fatal("the task's own words")
			return 0, nil
		})
	}},
	"FatalInPoolWork": {"the work's own words", func(t *testing.T, k *fairtest.Kit) {
		pool, _ := loop.NewPool(loop.PoolConfig{})
		_ = loop.Submit(pool, k.Loop(), func() (int, error) {
			t.Fatal("the work's own words")
			return 0, nil
		}, func(int, error) {})
	}},
	"Goexit": {"called runtime.Goexit", func(_ *testing.T, k *fairtest.Kit) { k.Do(runtime.Goexit) }},
	"Panic": {"a callback panicked: boom", func(_ *testing.T, k *fairtest.Kit) {
		feed(k, func(*transport.Conn) { panic("boom") })
	}},
	"LeakedHold": {"a Hold was not released", func(_ *testing.T, k *fairtest.Kit) {
		feed(k, func(c *transport.Conn) { c.Hold() })
	}},
	"LeakedGoroutine": {"leakedGoroutine", func(*testing.T, *fairtest.Kit) { go leakedGoroutine() }},
	"EndlessPoolWork": {"pool work did not end", func(t *testing.T, k *fairtest.Kit) {
		pool, _ := loop.NewPool(loop.PoolConfig{})
		_ = loop.Submit(pool, k.Loop(), func() (int, error) { return <-make(chan int), nil }, func(int, error) {})
	}},
	"LeakedLoop": {"(*Loop).run", func(_ *testing.T, k *fairtest.Kit) { _, _ = loop.New(k.Config(loop.Config{})) }},
	"Deadlock":   {"leakedGoroutine", func(*testing.T, *fairtest.Kit) { leakedGoroutine() }},
	"WrongReply": {`want "pong"`, func(_ *testing.T, k *fairtest.Kit) {
		peer := k.Connect(echo, transport.Config{})
		peer.Send("ping")
		peer.Expect("pong")
	}},
	"UpstreamOnUDP":   {"unknown network udp", func(_ *testing.T, k *fairtest.Kit) { k.NewUpstream("udp://db.example:1") }},
	"PacketPeerOnTCP": {"unknown network tcp", func(_ *testing.T, k *fairtest.Kit) { k.NewPacketPeer("tcp://db.example:1") }},
	"NoDial":          {"nothing has connected", func(_ *testing.T, k *fairtest.Kit) { k.NewUpstream("db.example:1").Next() }},
}

// Every mistake is made in one child, which shows that none ends the tests behind it.
func TestMistakesFail(t *testing.T) {
	const inChild = "FAIRTEST_MAKE_MISTAKES"
	if os.Getenv(inChild) != "" {
		for name, m := range mistakes {
			t.Run(name, func(t *testing.T) { fairtest.Run(t, m.body) })
		}
		return
	}
	self, err := os.Executable()
	require.NoError(t, err)
	child := exec.CommandContext(looptest.Context(t), self, "-test.run=^TestMistakesFail$", "-test.timeout="+looptest.Patience.String())
	child.Env = append(os.Environ(), inChild+"=1", "GORACE=atexit_sleep_ms=0")
	output, err := child.CombinedOutput()
	require.EqualError(t, err, "exit status 1", "%s", output)
	for name, m := range mistakes {
		_, report, failed := strings.Cut(string(output), "--- FAIL: TestMistakesFail/"+name+" ")
		report, _, _ = strings.Cut(report, "--- FAIL: ")
		assert.True(t, failed, "%s passed", name)
		assert.Contains(t, report, m.says, name)
	}
	assert.NotContains(t, string(output), "carried on")
	assert.NotContains(t, string(output), "DATA RACE")
}
