package metrics_test

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
	"github.com/fairloop/fairloop/transport"
)

// scrape returns each value under "name label".
func scrape(t *testing.T, collectors ...prometheus.Collector) map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	for _, c := range collectors {
		require.NoError(t, registry.Register(c))
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			values[family.GetName()+" "+m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	return values
}

func TestStuckLoopCanBeScraped(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		var clock looptest.Clock
		l := looptest.Start(t, loop.Config{Backend: kind, Name: "a", QueueSize: 4, Clock: clock.Now, Logger: slog.New(slog.DiscardHandler)})
		collector := metrics.NewCollector(l)
		require.NoError(t, l.SetIORatio(70))
		_, err := l.Schedule(time.Hour, func() {})
		require.NoError(t, err)
		looptest.Block(t, l)
		for l.Execute(func() {}) == nil {
		}
		assert.Zero(t, scrape(t, collector)["fairloop_loop_held_seconds a"])
		clock.Advance(time.Hour + time.Minute)
		values := scrape(t, collector)
		assert.EqualValues(t, 3660, values["fairloop_loop_held_seconds a"])
		assert.EqualValues(t, 60, values["fairloop_loop_timer_delay_seconds a"])
		assert.EqualValues(t, 70, values["fairloop_loop_io_ratio_configured_percent a"])
		assert.EqualValues(t, 4, values["fairloop_loop_pending_tasks a"])
		assert.EqualValues(t, 1, values["fairloop_loop_pending_timers a"])
		assert.EqualValues(t, 1, values["fairloop_loop_rejected_tasks_total a"])
	})
}

func TestTrafficAndTime(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		var clock looptest.Clock
		l := looptest.Start(t, loop.Config{Backend: kind, Name: "a", Clock: clock.Now, SlowThreshold: -1, IORatio: 100})
		server, err := transport.Listen(l, "127.0.0.1:0", transport.HandlerFunc(func(c *transport.Conn, data []byte) int {
			clock.Advance(3 * time.Second)
			_, _ = c.Write(data[:2])
			return len(data)
		}), transport.Config{})
		require.NoError(t, err)
		collector, label := metrics.NewCollector(l, server), " tcp://"+server.Addr().String()
		afterTask := func() map[string]float64 {
			looptest.On(t, l, func() { clock.Advance(time.Second) })
			clock.Pass(t, l, 0) // a round publishes its times as it ends
			return scrape(t, collector)
		}

		conn, err := net.Dial("tcp", server.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, "hello")
		require.NoError(t, err)
		_, err = io.ReadFull(conn, make([]byte, 2))
		require.NoError(t, err)

		looptest.Until(t, "the send has completed", func() bool { return server.Stats().BytesOut > 0 })
		values := afterTask()
		for name, want := range map[string]float64{
			"fairloop_server_connections" + label:                1,
			"fairloop_server_accepted_connections_total" + label: 1,
			"fairloop_server_received_bytes_total" + label:       5,
			"fairloop_server_sent_bytes_total" + label:           2,
			"fairloop_loop_sockets a":                            2,
			"fairloop_loop_io_seconds_total a":                   3,
			"fairloop_loop_task_seconds_total a":                 1,
			"fairloop_loop_io_ratio_achieved_percent a":          75,
		} {
			assert.Equal(t, want, values[name], name)
		}
		assert.EqualValues(t, 75, scrape(t, collector)["fairloop_loop_io_ratio_achieved_percent a"], "for a second scraper")
		assert.Zero(t, afterTask()["fairloop_loop_io_ratio_achieved_percent a"], "with only tasks since")

		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		assert.Empty(t, problems)
	})
}

func TestLabelsDoNotCollide(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		group := looptest.StartGroup(t, loop.GroupConfig{Loops: 2, Config: loop.Config{Backend: kind}})
		odd := looptest.Start(t, loop.Config{Backend: kind, Name: "\xff"})
		server, err := transport.Listen(group, "127.0.0.1:0", transport.BaseHandler{}, transport.Config{})
		require.NoError(t, err)

		values := scrape(t, metrics.NewCollector(group), metrics.NewCollector(odd), metrics.NewCollector(nil, server, server))
		for _, name := range []string{group.Loops()[0].Name(), group.Loops()[1].Name(), "\uFFFD"} {
			assert.Contains(t, values, "fairloop_loop_rounds_total "+name)
		}
		assert.Contains(t, values, "fairloop_server_connections tcp://"+server.Addr().String()+"#2")
	})
}

// someLoops is a loop.Set that is not a group.
type someLoops []*loop.Loop

func (s someLoops) Next() *loop.Loop    { return s[0] }
func (s someLoops) Loops() []*loop.Loop { return s }

func TestSuffixAvoidsANameInUse(t *testing.T) {
	var loops someLoops
	for _, name := range []string{"a#2", "a", "a"} {
		loops = append(loops, looptest.Start(t, loop.Config{Name: name}))
	}
	values := scrape(t, metrics.NewCollector(loops))
	for _, label := range []string{"a", "a#2", "a#3"} {
		assert.Contains(t, values, "fairloop_loop_rounds_total "+label)
	}
}
