//go:build linux

package main

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/harnesstest"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "child" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A run fails if a contestant sends a wrong byte. The main module tests its own
// contestants in the rows that it has.
func TestEveryPeerGetsWorkDone(t *testing.T) {
	s, dir := suite(), t.TempDir()
	own := map[string]contestant.Contestant{"net": contestant.Net()}
	for _, kind := range backends {
		own[kind.String()] = contestant.Fairloop(kind)
	}
	// Each run has a new directory, and would build its programs again.
	s.Dir = dir
	for i, c := range s.Contestants {
		s.Contestants[i].WarmUp, s.Contestants[i].Version = 0, nil
		for _, w := range harnesstest.Samples() {
			// gnet runs tasks until there are none, so a backlog of them stops its I/O.
			starves := c.Name == "gnet" && w.Kind.HasTasks() && w.Kind != workload.TimerBurst
			invited := c.Ours || w.Peers == nil || slices.Contains(w.Peers, c.Name)
			if !c.TakesPart(w.Kind) || own[c.Name].TakesPart(w.Kind) || starves || !invited {
				continue
			}
			missing := prepare(t.Context(), c.Name, w.Kind, dir)
			t.Run(w.Name+"/"+c.Name, func(t *testing.T) {
				if errors.As(missing, new(notInstalled)) {
					t.Skip(missing)
				}
				require.NoError(t, missing)
				t.Parallel()
				assert.NoError(t, harnesstest.Work(t, s, w, c.Name, 10*time.Second))
			})
		}
	}
}
