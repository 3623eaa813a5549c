package conformance

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/conformance/internal/rig"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/loop"
)

// The kernel takes a ring apart some time after its process has died, so a ring
// must not be what holds a listener.
func TestPortIsFreeOnceAKilledServerHasGone(t *testing.T) {
	const variable = "FAIRLOOP_TEST_SERVER"
	eachSelected(t, func(t *testing.T, kind backend.Kind) {
		if os.Getenv(variable) != "" {
			fmt.Println(rig.ListenWith(t, looptest.Start(t, loop.Config{Backend: kind}), rig.Reply))
			_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed, or its parent has gone
			return
		}
		program, err := os.Executable()
		require.NoError(t, err)
		for range rig.Effort(5, 1) {
			child := exec.CommandContext(t.Context(), program, "-test.run=^"+t.Name()+"$")
			child.Env = append(os.Environ(), variable+"=1")
			_, err := child.StdinPipe()
			require.NoError(t, err)
			output, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, child.Start())
			var printed string
			_, err = fmt.Fscanln(output, &printed)
			require.NoError(t, err)
			address := net.TCPAddrFromAddrPort(netip.MustParseAddrPort(printed))
			rig.Exchange(t, rig.RawDial(t, address), "ping", "ping")

			require.NoError(t, child.Process.Kill())
			require.Error(t, child.Wait())
			listener, err := net.ListenTCP("tcp", address)
			require.NoError(t, err)
			require.NoError(t, listener.Close())
		}
	})
}
