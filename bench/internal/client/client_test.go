package client

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/bench/internal/metric"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func TestTheClientOfOtherSystemsChecksReplies(t *testing.T) {
	for _, size := range []int{64, 4 * metric.MiB} {
		job := workload.Job{Params: workload.Params{Kind: workload.Echo, Conns: 2, Size: size}.WithDefaults(), Duration: time.Minute}
		listener, err := net.Listen(job.ListenAddr())
		require.NoError(t, err)
		defer listener.Close()
		// It echoes three messages, and spoils the fourth.
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go func() {
					defer conn.Close()
					_, _ = io.CopyN(conn, conn, int64(3*size))
					_, _ = io.CopyN(io.Discard, conn, int64(size))
					_, _ = conn.Write(make([]byte, size))
				}()
			}
		}()
		job.Server.Addr = "tcp://" + listener.Addr().String()
		_, err = repeatExchanges(job, func() {})
		require.ErrorIs(t, err, wire.ErrWrongByte)
	}
}

func TestAnUpgradeIsCheckedInAnyPieces(t *testing.T) {
	learned := []byte("HTTP/1.1 101 Switching Protocols\r\nDate: 1\r\n\r\n")
	for response, wrong := range map[string]bool{
		"HTTP/1.1 101 Switching Protocols\r\nDate: 2\r\n\r\n":  false,
		"HTTP/1.1 400 Switching Protocols\r\nDate: 1\r\n\r\n":  true,
		"HTTP/1.1 101 Switching Protocols\r\nDate: 1\r\n\r\n!": true,
	} {
		for cut := range len(learned) {
			want, err := checkUpgrade(learned, learned, []byte(response[:cut]))
			if err == nil {
				want, err = checkUpgrade(learned, want, []byte(response[cut:]))
			}
			assert.Equal(t, wrong, err != nil, "%q cut at %d", response, cut)
			assert.Empty(t, want)
		}
	}
}
