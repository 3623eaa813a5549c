package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fairloop/fairloop/bench/internal/wire"
)

// An Endpoint tells the harness about a started contestant.
type Endpoint struct {
	// Addr is "network://address", or empty if the contestant needs no client.
	Addr     string
	SideAddr string // the standard library's server in BesideNet, and TLS in Soak
	PID      int    // the process that serves; by default the child itself
	Measures bool   // it gives samples of its own
}

// A Job is what a child process is asked to do.
type Job struct {
	Params
	Contestant string // empty for the client
	Server     Endpoint
	Upstream   string // the echo server that the contestant connects to
	// SharedCore tells the client that it does not have a core to itself.
	SharedCore bool
	Duration   time.Duration
	WarmUp     time.Duration
	Dir        string // for sockets and files; the harness removes it
	Profile    string
}

// ListenAddr returns the network and the address at which a server is to listen.
func (j Job) ListenAddr() (network, address string) {
	switch j.Kind {
	case UnixEcho:
		return "unix", j.path("sock")
	case UDPEcho, UDPBurst:
		return "udp", "127.0.0.1:0"
	default:
		return "tcp", "127.0.0.1:0"
	}
}

func (j Job) path(extension string) string {
	return filepath.Join(j.Dir, fmt.Sprintf("%d.%s", os.Getpid(), extension))
}

// WriteFile makes a file of payload, and returns its path.
func (j Job) WriteFile(size int) (string, error) {
	path := j.path("data")
	return path, os.WriteFile(path, wire.Payload(size), 0o600)
}

// ListenURL is ListenAddr as package transport takes it.
func (j Job) ListenURL() string {
	network, address := j.ListenAddr()
	return network + "://" + address
}
