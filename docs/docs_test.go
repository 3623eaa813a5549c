// Package docs checks the Markdown files of the whole module.
package docs

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/internal/looptest"
)

var (
	goBlock   = regexp.MustCompile("(?s)```go\n(.*?)```")
	localLink = regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
)

// eachMatch calls check with the first group of every match in every page.
func eachMatch(t *testing.T, pattern *regexp.Regexp, check func(page string, match []byte)) {
	matches := 0
	require.NoError(t, filepath.WalkDir("..", func(page string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(page) != ".md" {
			return err
		}
		text, err := os.ReadFile(page)
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			matches++
			check(page, match[1])
		}
		return err
	}))
	assert.NotZero(t, matches)
}

func TestGoBlocksCompile(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil && runtime.GOOS == "windows" {
		t.Skip(err) // as under Wine
	}
	eachMatch(t, goBlock, func(page string, source []byte) {
		file := filepath.Join(looptest.TempDir(t), "block.go")
		require.NoError(t, os.WriteFile(file, source, 0o600))
		output, err := exec.CommandContext(t.Context(), "go", "vet", file).CombinedOutput()
		assert.NoError(t, err, "%s: %s", page, output)
	})
}

func TestLinksLeadSomewhere(t *testing.T) {
	eachMatch(t, localLink, func(page string, target []byte) {
		_, err := os.Stat(filepath.Join(filepath.Dir(page), string(target)))
		assert.NoError(t, err, page)
	})
}
