//go:build linux

package main

import (
	"context"
	"crypto/x509"
	_ "embed"
	"encoding/json"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/fairloop/fairloop/bench/internal/contestant"
	"github.com/fairloop/fairloop/bench/internal/wire"
	"github.com/fairloop/fairloop/bench/internal/workload"
)

//go:embed bun/server.js
var bunServer []byte

// bunContestant stands for uWebSockets, which is Bun's WebSocket server.
func bunContestant() contestant.Contestant {
	return contestant.Contestant{
		Name:  "bun",
		Kinds: contestant.Serving(nil, workload.WebSockets...),
		Command: func(job workload.Job) []string {
			encoded, _ := json.Marshal(job) // the harness has just done the same
			return []string{"bun", filepath.Join(job.Dir, "server.js"), string(encoded)}
		},
		WarmUp:  500 * time.Millisecond,
		Version: func(ctx context.Context) string { return "Bun " + version(ctx, "bun", "--version") },
	}
}

func prepareBun(dir string) error {
	if err := need(`it needs bun on the PATH ("npm install -g bun")`, "bun"); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, "server.js")); err == nil {
		return nil
	}
	config, err := wire.TLSConfig()
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(config.Certificates[0].PrivateKey)
	for name, content := range map[string][]byte{
		"server.js": bunServer,
		"cert.pem":  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]}),
		"key.pem":   pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return err
}
