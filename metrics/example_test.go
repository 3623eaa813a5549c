//go:build linux

package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
)

func ExampleNewCollector() {
	l, err := loop.New(loop.Config{Name: "main", IORatio: 70})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(l))
	handler := promhttp.HandlerFor(registry, promhttp.HandlerOpts{}) // serve it at /metrics

	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "fairloop_loop_io_ratio_configured") {
			fmt.Print(line)
		}
	}
	_ = l.Shutdown(context.Background())
	// Output: fairloop_loop_io_ratio_configured_percent{loop="main"} 70
}
