package websocket

import (
	"crypto/sha1"
	"encoding/base64"
	"iter"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Names of headers, as package http spells them.
const (
	keyHeader        = "Sec-Websocket-Key"
	acceptHeader     = "Sec-Websocket-Accept"
	versionHeader    = "Sec-Websocket-Version"
	protocolHeader   = "Sec-Websocket-Protocol"
	extensionsHeader = "Sec-Websocket-Extensions"
)

const (
	version = "13"
	keySize = 16
)

// handshakeHeaders are this package's to write, and never taken from the user's.
var handshakeHeaders = map[string]bool{
	"Connection": true, "Upgrade": true, "Content-Length": true, "Transfer-Encoding": true,
	keyHeader: true, acceptHeader: true, versionHeader: true, protocolHeader: true, extensionsHeader: true,
}

// acceptFor returns the answer to a key, which shows that the server speaks WebSocket.
func acceptFor(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func namesUpgrade(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

// subprotocolsIn returns the names in any number of comma-separated lists.
func subprotocolsIn(h http.Header) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range strings.SplitSeq(strings.Join(h[protocolHeader], ","), ",") {
			if name = strings.TrimSpace(name); name != "" && !yield(name) {
				return
			}
		}
	}
}

// firstSubprotocolIn returns the index of the first of our own that h names, or -1.
func (o *Options) firstSubprotocolIn(h http.Header) int {
	first := -1
	for name := range subprotocolsIn(h) {
		if i := slices.Index(o.Subprotocols, name); i >= 0 && (first < 0 || i < first) {
			first = i
		}
	}
	return first
}
