package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
	"github.com/fairloop/fairloop/transport"
)

// loadTasks is how many self-resubmitting tasks -task-load keeps on each loop.
const loadTasks = 1024

func runServe(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	var f serveFlags
	if err := f.parse(args, stdout); err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(stderr, nil))
	group, err := loop.NewGroup(loop.GroupConfig{Loops: f.loops, Config: loop.Config{Backend: f.kind, IORatio: f.ioRatio, Logger: logger}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, drain(group, f.drain, logger)) }()

	echo, err := f.listen(group, logger)
	if errors.Is(err, transport.ErrBadAddress) {
		return usageError{err}
	} else if err != nil {
		return err
	}
	defer echo.stop()
	var metricsLine string
	if f.metrics != "" {
		listener, err := net.Listen("tcp", f.metrics)
		if err != nil {
			return fmt.Errorf("-metrics: %w", err)
		}
		defer serveMetrics(listener, logger, append(echo.collectors, metrics.NewCollector(group))...)()
		metricsLine = fmt.Sprintf("metrics on http://%v/metrics\n", listener.Addr())
	}
	if f.taskLoad > 0 {
		for _, l := range group.Loops() {
			keepBusy(l, f.taskLoad)
		}
	}
	first := group.Loops()[0]
	if reason := first.FallbackReason(); reason != nil {
		logger.Info("falling back to epoll", "reason", reason)
	}
	fmt.Fprintf(stdout, "listening on %s backend=%v loops=%d\n%s", echo.url, first.Backend(), f.loops, metricsLine)
	<-ctx.Done()
	return nil
}

// keepBusy fills l with tasks that each spin for length and then queue again.
func keepBusy(l *loop.Loop, length time.Duration) {
	var task func()
	task = func() {
		for start := time.Now(); l.State() == loop.Running; {
			if time.Since(start) >= length {
				_ = l.Execute(task) // only a shutdown refuses it
				return
			}
		}
	}
	for range loadTasks {
		_ = l.Execute(task)
	}
}

// drain shuts the group down. Connections that outstay the timeout are no failure
// of the server's.
func drain(group *loop.Group, timeout time.Duration, logger *slog.Logger) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := group.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	logger.Warn("aborting what has not drained", "timeout", timeout)
	return group.Shutdown(context.Background())
}
