package websocket

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Compression is a way to use permessage-deflate. A peer without it is served
// uncompressed.
type Compression uint8

const (
	// CompressNothing is the default.
	CompressNothing Compression = iota
	// CompressMessages compresses each message by itself, so that an idle connection
	// holds nothing.
	CompressMessages
	// CompressStream lets a message refer to earlier ones ("context takeover"), if
	// the peer agrees. Small, similar messages shrink much more, and a connection
	// keeps up to 50 KiB of history.
	CompressStream
)

// Options are what servers and clients have in common. A zero field means its
// default.
type Options struct {
	// Subprotocols are those that this side speaks. A server picks the first of its
	// own that the client offers, or none.
	Subprotocols []string
	Compression  Compression
	// MaxMessage bounds a received message, also after inflation. The default is
	// 1 MiB, and the most is 1 GiB.
	MaxMessage int
	// MaxControlRate bounds the pings, pongs and empty fragments received in one
	// second. The default is 10,000.
	MaxControlRate int
	// Heartbeat is the time between pings, and the time that a silent peer has to
	// answer one. The default is 25 s; a negative value is off.
	Heartbeat time.Duration
}

const largestMaxMessage = 1 << 30

var errNilHandler = errors.New("websocket: handler is nil")

func (o *Options) complete() error {
	o.Subprotocols = slices.Clone(o.Subprotocols)
	o.MaxMessage = cmp.Or(o.MaxMessage, 1<<20)
	o.MaxControlRate = cmp.Or(o.MaxControlRate, 10_000)
	o.Heartbeat = cmp.Or(o.Heartbeat, 25*time.Second)
	for _, name := range o.Subprotocols {
		if !httpguts.ValidHeaderFieldName(name) { // both are tokens
			return fmt.Errorf("websocket: subprotocol %q is not one word without separators", name)
		}
	}
	switch {
	case len(o.Subprotocols) > math.MaxUint8:
		return fmt.Errorf("websocket: %d subprotocols are more than %d", len(o.Subprotocols), math.MaxUint8)
	case o.Compression > CompressStream:
		return fmt.Errorf("websocket: Compression %d is unknown", o.Compression)
	case o.MaxMessage < 0 || o.MaxMessage > largestMaxMessage:
		return fmt.Errorf("websocket: MaxMessage %d is outside 1 to %d", o.MaxMessage, largestMaxMessage)
	case o.MaxControlRate < 0:
		return fmt.Errorf("websocket: MaxControlRate is negative (%d)", o.MaxControlRate)
	default:
		return nil
	}
}
