package metrics_test

import (
	"net/http/httptest"
	"testing"

	gorilla "github.com/gorilla/websocket"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
	"github.com/fairloop/fairloop/websocket"
)

func TestWebSocketCollector(t *testing.T) {
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		l := looptest.Start(t, loop.Config{Backend: kind})
		twice := websocket.HandlerFunc(func(c *websocket.Conn, kind websocket.Kind, message []byte) {
			_, _ = c.Send(kind, message), c.Send(kind, message)
		})
		server, err := websocket.NewServer(l, twice, websocket.Config{})
		require.NoError(t, err)
		front := httptest.NewServer(server)
		defer front.Close()

		for range 3 {
			response, err := front.Client().Get(front.URL)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
		}
		for _, message := range []string{"\xff", "fine"} {
			c, _, err := gorilla.DefaultDialer.Dial("ws://"+front.Listener.Addr().String(), nil)
			require.NoError(t, err)
			defer c.Close()
			require.NoError(t, c.WriteMessage(gorilla.TextMessage, []byte(message)))
			if _, _, err := c.ReadMessage(); err != nil {
				require.NoError(t, c.Close())
			}
		}
		looptest.Until(t, "the bad client has gone", func() bool { return server.Stats().Conns == 1 })
		looptest.On(t, l, func() {}) // by which the handler has returned

		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(metrics.NewWebSocketCollector("chat", server))
		families, err := registry.Gather()
		require.NoError(t, err)
		got := map[string]float64{}
		for _, family := range families {
			m := family.GetMetric()[0]
			assert.Equal(t, "chat", m.GetLabel()[0].GetValue())
			got[family.GetName()] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
		assert.Equal(t, map[string]float64{
			"fairloop_websocket_connections":              1,
			"fairloop_websocket_upgrades_total":           2,
			"fairloop_websocket_refused_upgrades_total":   3,
			"fairloop_websocket_received_messages_total":  1,
			"fairloop_websocket_sent_messages_total":      2,
			"fairloop_websocket_violations_total":         1,
			"fairloop_websocket_heartbeat_timeouts_total": 0,
		}, got)
	})
}
