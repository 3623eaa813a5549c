package transport

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]endpoint{
		"localhost:80":         {"tcp", "localhost:80", "localhost"},
		" TCP4://:0/ ":         {"tcp4", ":0", ""},
		"tcp://[fe80::1%lo]:7": {"tcp", "[fe80::1%lo]:7", "fe80::1%lo"},
		"unix:///run/app.sock": {network: "unix", address: "/run/app.sock"},
		"unix://@abstract":     {network: "unix", address: "@abstract"},
	} {
		got, err := parseEndpoint(text, streamNetworks)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func FuzzParseEndpoint(f *testing.F) {
	for _, seed := range []string{"", ":0", "tcp://127.0.0.1:7000", "tcp6://[fe80::1%lo]:65535", "[]:1", "::1:80", "unix://", "unix://a://b", "udp://h:1", "h:65536"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := parseEndpoint(text, streamNetworks)
		if err != nil {
			require.ErrorIs(t, err, ErrBadAddress)
			return
		}
		require.Contains(t, streamNetworks, e.network)
		again, err := parseEndpoint(e.network+"://"+e.address, streamNetworks)
		require.NoError(t, err)
		require.Equal(t, e, again)
		if !e.isUnix() {
			host, _, err := net.SplitHostPort(e.address)
			require.NoError(t, err)
			require.Equal(t, e.host, host)
		}
	})
}
