package looptest

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// TempDir is t.TempDir with a name short enough for a Unix socket. It removes the files one
// by one, since Wine lacks the call behind os.RemoveAll.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "fairloop")
	require.NoError(t, err)
	t.Cleanup(func() {
		// Windows keeps a file until its last handle is closed, which a goroutine may be about to do.
		if !poll(func() bool { err = removeTree(dir); return err == nil }) {
			t.Error(err)
		}
	})
	return dir
}

func removeTree(path string) error {
	entries, _ := os.ReadDir(path) // a file has none
	for _, entry := range entries {
		_ = removeTree(filepath.Join(path, entry.Name())) // the directory's error tells of it
	}
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// HasUDP reports whether package net can open a UDP socket. Under Wine 8 it cannot.
var HasUDP = sync.OnceValue(func() bool {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return runtime.GOOS != "windows" // the test will say why
	}
	return conn.Close() == nil
})

// HasResets reports whether package net can reset a stream. Wine 8 sends FIN first, so its peer
// sees either, and trying it once would not tell.
func HasResets() bool { return !underWine() }

// NeedUDP skips the rest of a test unless HasUDP.
func NeedUDP(t testing.TB) {
	if t.Helper(); !HasUDP() {
		t.Skip("package net cannot open a UDP socket here")
	}
}

// NeedResets skips the rest of a test unless HasResets.
func NeedResets(t testing.TB) {
	if t.Helper(); !HasResets() {
		t.Skip("package net cannot reset a stream here")
	}
}

// NeedUnix skips the rest of a test that needs the sockets, signals or descriptors of Unix.
func NeedUnix(t testing.TB, why string) {
	if t.Helper(); runtime.GOOS == "windows" {
		t.Skip("it needs Unix:", why)
	}
}
