package netconn_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/backend"
	"github.com/fairloop/fairloop/internal/looptest"
	"github.com/fairloop/fairloop/netconn"
)

func fileWith(t *testing.T, content []byte) *os.File {
	path := filepath.Join(looptest.TempDir(t), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// shouting embeds a file, and reads it differently.
type shouting struct{ *os.File }

func (s shouting) Read(p []byte) (int, error) {
	n, err := s.File.Read(p)
	return copy(p, bytes.ToUpper(p[:n])), err
}

func TestReadFrom(t *testing.T) {
	serverTLS, clientTLS := tlsConfigs(t)
	content := pattern(6 << 20)
	file, lower := fileWith(t, content), fileWith(t, bytes.Repeat([]byte("a"), 100_000))
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		for _, secure := range []bool{false, true} {
			var config netconn.Config
			if secure {
				config.TLS = serverTLS
			}
			r := newRig(t, kind, "127.0.0.1:0", config)
			var peer net.Conn = r.dial(t)
			if secure {
				peer = tls.Client(peer, clientTLS)
			}
			var got []byte
			received := background(func() (err error) {
				got, err = io.ReadAll(peer)
				return err
			})
			conn, want := r.accept(t), []byte(nil)
			copied := func(expected []byte) func(int64, error) {
				return func(n int64, err error) {
					t.Helper()
					require.NoError(t, err)
					require.EqualValues(t, len(expected), n)
					want = append(want, expected...)
				}
			}
			for _, source := range []io.ReadSeeker{file, bytes.NewReader(content)} {
				_, err := source.Seek(7, io.SeekStart)
				require.NoError(t, err)
				copied(content[7:107])(io.CopyN(conn, source, 100))
				copied(content[107:1_000_107])(io.CopyN(conn, source, 1_000_000))
				copied(content[1_000_107:])(io.Copy(conn, source))
				copied(nil)(conn.ReadFrom(source))
			}
			limited := &io.LimitedReader{R: bytes.NewReader(content[:100]), N: 150}
			copied(content[:100])(conn.ReadFrom(limited))
			assert.EqualValues(t, 50, limited.N)
			_, err := lower.Seek(0, io.SeekStart)
			require.NoError(t, err)
			copied([]byte(strings.Repeat("A", 100_000)))(conn.ReadFrom(shouting{lower}))

			require.NoError(t, errors.Join(conn.Close(), looptest.Await(t, received)))
			assert.True(t, bytes.Equal(want, got), "the stream differs")
		}
	})
}

func TestInterruptedFileCanBeResumed(t *testing.T) {
	content := pattern(4 << 20)
	looptest.Each(t, func(t *testing.T, kind backend.Kind) {
		conn, peer := newRig(t, kind, "127.0.0.1:0", tight).pair(t)
		file := fileWith(t, content)
		var n int64
		result := waiting(t, "sendFile", func() (err error) {
			n, err = io.Copy(conn, file)
			return err
		})
		require.NoError(t, conn.SetWriteDeadline(past))
		require.ErrorIs(t, looptest.Await(t, result), os.ErrDeadlineExceeded)
		rest, err := io.ReadAll(file)
		require.NoError(t, errors.Join(err, conn.Close()))
		assert.EqualValues(t, len(content)-len(rest), n)
		assert.True(t, string(content) == readAll(t, peer)+string(rest), "the stream differs")
	})
}

func TestWriteTo(t *testing.T) {
	content := pattern(4 << 20)
	eachRig(t, func(t *testing.T, r rig) {
		in, source := r.pair(t)
		out, sink := r.pair(t)
		go func() {
			_, _ = source.Write(content) // the comparison shows a failure
			_ = source.Close()
		}()
		relayed := background(func() error {
			n, err := io.Copy(out, in)
			assert.EqualValues(t, len(content), n)
			return errors.Join(err, out.Close())
		})
		assert.True(t, string(content) == readAll(t, sink), "the stream differs")
		require.NoError(t, looptest.Await(t, relayed))

		late, peer := r.pair(t)
		send(t, peer, "x")
		_, err := io.Copy(out, late)
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}
