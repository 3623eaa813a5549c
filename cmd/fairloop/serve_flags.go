package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/proxyproto"
	"github.com/fairloop/fairloop/transport"
)

const maxLoops = 1024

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
