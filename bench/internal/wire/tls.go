package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"sync"
	"time"
)

// TLSConfig serves both ends. Its key is no secret: each process derives the same
// certificate, so that none has to be passed around.
var TLSConfig = sync.OnceValues(func() (*tls.Config, error) {
	const name = "localhost"
	key := ed25519.NewKeyFromSeed(Payload(ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		RootCAs:      roots,
		ServerName:   name,
		MinVersion:   tls.VersionTLS13,
		// Handshakes are not timed, so they may as well be short.
		CurvePreferences: []tls.CurveID{tls.X25519},
	}, nil
})
