// Package example is the main function that the examples share: flags, loops, the
// line that says where the program listens, and a graceful end on a signal.
package example

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/loop"
	"github.com/fairloop/fairloop/transport"
)

var drainTimeout = flag.Duration("drain-timeout", 3*time.Second, "how long connections may drain after SIGINT or SIGTERM")

// A Program is one example.
type Program struct {
	// Addr is the default of -addr.
	Addr string
	// Loops is the number of loops. The default is GOMAXPROCS.
	Loops int
	// Listen starts the service, and returns where it listens.
	Listen func(loops loop.Set, addr string) (net.Addr, error)
	// Done, if set, ends the program as a signal does.
	Done <-chan struct{}
	// Stop, if set, runs after the signal and before the loops drain.
	Stop func(context.Context) error
}

// Main parses the command line, with any flags that the caller has added, and serves
// until SIGINT or SIGTERM. Bad usage exits 2, and any other failure 1.
func Main(p Program) {
	var kind backend.Kind
	flag.TextVar(&kind, "backend", backend.Auto, "`name` of the backend: auto, uring, epoll or portable")
	flag.StringVar(&p.Addr, "addr", p.Addr, "`address` to listen on: tcp://HOST:PORT or unix://PATH")
	if flag.Parse(); flag.NArg() > 0 {
		exit(2, fmt.Errorf("unexpected argument %q", flag.Arg(0)))
	}
	if err := p.run(kind); errors.Is(err, transport.ErrBadAddress) || errors.Is(err, errNoCertificate) {
		exit(2, err)
	} else if err != nil {
		exit(1, err)
	}
}

func exit(status int, err error) {
	fmt.Fprintln(os.Stderr, err)
	os.Exit(status)
}

// Serve is transport.Listen with the results that Program.Listen returns.
func Serve(loops loop.Set, addr string, handler transport.Handler, config transport.Config) (net.Addr, error) {
	server, err := transport.Listen(loops, addr, handler, config)
	if err != nil {
		return nil, err
	}
	return server.Addr(), nil
}

func (p Program) run(kind backend.Kind) error {
	signalled, stopSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	group, err := loop.NewGroup(loop.GroupConfig{Loops: p.Loops, Config: loop.Config{Backend: kind}})
	if err != nil {
		return err
	}
	addr, err := p.Listen(group, p.Addr)
	if err != nil {
		return err
	}
	fmt.Printf("listening on %s://%v\n", addr.Network(), addr)
	select {
	case <-signalled.Done():
	case <-p.Done:
	}
	stopSignals() // so that a second one ends the program at once

	ctx, cancel := context.WithTimeout(context.Background(), *drainTimeout)
	defer cancel()
	if p.Stop != nil {
		err = p.Stop(ctx)
	}
	// Clients that outstay the timeout are no failure of the server's.
	if err = errors.Join(err, group.Shutdown(ctx)); errors.Is(err, context.DeadlineExceeded) {
		return group.Shutdown(context.Background())
	}
	return err
}
