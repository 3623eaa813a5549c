package looptest

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of another program. A missing one skips the test, or fails it if
// the variable CI is set.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/" + name) // where Debian puts servers, off a user's PATH
	}
	if err != nil && os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed", name)
	} else if err != nil {
		t.Skipf("%s is not installed", name)
	}
	return path
}
