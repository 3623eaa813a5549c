package example

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
)

var errNoCertificate = errors.New("-tls-cert and -tls-key are required")

// TLSFlags adds -tls-cert and -tls-key, and returns a function for Program.Listen to load them.
func TLSFlags() (load func() (*tls.Config, error)) {
	certFile := flag.String("tls-cert", "", "PEM certificate `file`")
	keyFile := flag.String("tls-key", "", "PEM private key `file` for -tls-cert")
	return func() (*tls.Config, error) {
		if *certFile == "" || *keyFile == "" {
			return nil, errNoCertificate
		}
		certificate, err := tls.LoadX509KeyPair(*certFile, *keyFile)
		if err != nil {
			return nil, fmt.Errorf("loading certificate %q and key %q: %w", *certFile, *keyFile, err)
		}
		return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
	}
}
