package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/metrics"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

const (
	// loadTasks is how many self-resubmitting tasks -task-load keeps on each loop.
	loadTasks = 1024
	maxLoops  = 1024
)

type serveFlags struct {
	kind                             backend.Kind
	addr, metrics, certFile, keyFile string
	proxy                            transport.Preface
	loops, ioRatio                   int
	taskLoad, idleTimeout, drain     time.Duration
}

func (f *serveFlags) parse(args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("serve", flag.ContinueOnError)
	flags.TextVar(&f.kind, "backend", backend.Auto, "`name` of the backend: auto, uring, epoll or portable")
	flags.StringVar(&f.addr, "addr", "tcp://127.0.0.1:7000", "`address` to listen on: tcp://, udp://, ws:// or wss://HOST:PORT, or unix://PATH")
	flags.IntVar(&f.loops, "loops", runtime.GOMAXPROCS(0), "`number` of event loops")
	flags.IntVar(&f.ioRatio, "io-ratio", loop.DefaultIORatio, "`percent` of busy time that goes to I/O, 1 to 100")
	flags.DurationVar(&f.taskLoad, "task-load", 0, "keep 1,024 tasks of this length, such as 50us, queued on every loop")
	flags.DurationVar(&f.idleTimeout, "idle-timeout", 0, "close a connection after this long without traffic (0 is never)")
	flags.DurationVar(&f.drain, "drain-timeout", 3*time.Second, "how long connections may drain after SIGINT or SIGTERM")
	flags.StringVar(&f.metrics, "metrics", "", "serve Prometheus metrics at http://`HOST:PORT`/metrics")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve TLS with this PEM certificate `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM private key `file` for -tls-cert")
	var proxySources []string // the flag may be repeated
	flags.Func("proxy-protocol", "require a PROXY header from these `sources`: CIDR[,CIDR], or unix", func(sources string) (err error) {
		proxySources = append(proxySources, sources)
		f.proxy, err = proxyproto.Trust(proxySources...)
		return err
	})
	if err := parseFlags(flags, "Runs an echo server until SIGINT or SIGTERM.", args, stdout); err != nil {
		return err
	}
	if err := f.check(); err != nil {
		return usageError{err}
	}
	return nil
}

func (f *serveFlags) check() error {
	switch _, _, badMetrics := net.SplitHostPort(f.metrics); {
	case f.metrics != "" && badMetrics != nil:
		return fmt.Errorf("-metrics %q is not HOST:PORT", f.metrics)
	case f.ioRatio < 1 || f.ioRatio > 100:
		return fmt.Errorf("-io-ratio %d is outside 1 to 100", f.ioRatio)
	case f.loops < 1 || f.loops > maxLoops:
		return fmt.Errorf("-loops %d is outside 1 to %d", f.loops, maxLoops)
	case f.taskLoad < 0 || f.idleTimeout < 0 || f.drain < 0:
		return errors.New("-task-load, -idle-timeout and -drain-timeout cannot be negative")
	case (f.certFile == "") != (f.keyFile == ""):
		return errors.New("-tls-cert and -tls-key go together")
	case f.isUDP() && (f.certFile != "" || f.idleTimeout > 0):
		return errors.New("-tls-cert and -idle-timeout do not apply to udp://")
	case f.isUDP() && f.proxy != nil:
		return errors.New("-proxy-protocol does not apply to udp://")
	case f.scheme() == "wss" && f.certFile == "":
		return errors.New("wss:// needs -tls-cert and -tls-key")
	case f.scheme() == "ws" && f.certFile != "":
		return errors.New("-tls-cert needs wss://, not ws://")
	default:
		return nil
	}
}

// scheme returns that of -addr, which is tcp for a bare HOST:PORT.
func (f *serveFlags) scheme() string {
	if scheme, _, found := strings.Cut(strings.ToLower(strings.TrimSpace(f.addr)), "://"); found {
		return scheme
	}
	return "tcp"
}

func (f *serveFlags) isUDP() bool { return strings.HasPrefix(f.scheme(), "udp") }

func (f *serveFlags) isWebSocket() bool { return f.scheme() == "ws" || f.scheme() == "wss" }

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
