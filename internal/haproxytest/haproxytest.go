// Package haproxytest puts HAProxy in front of a test's server.
package haproxytest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
)

const configuration = `
defaults
  mode tcp
  timeout connect 1m
  timeout client 1m
  timeout server 1m
listen front
  bind fd@3
  unique-id-format from-%%ci
  server only %s %s
`

// Start runs HAProxy until the test ends, and returns its address. The options are those of
// the configuration's server line, such as "send-proxy-v2".
func Start(t *testing.T, server, options string) (address string) {
	t.Helper()
	program := looptest.Program(t, "haproxy")
	// HAProxy inherits a listener, so its port is known and clients can connect at once.
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	socket, err := listener.File()
	require.NoError(t, err)
	defer socket.Close()

	path := filepath.Join(looptest.TempDir(t), "haproxy.cfg")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, configuration, server, options), 0o600))
	cmd := exec.CommandContext(looptest.Context(t), program, "-db", "-n", "100", "-f", path)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{socket}, t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // a failure shows in its clients
	return listener.Addr().String()
}
