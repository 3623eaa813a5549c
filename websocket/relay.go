package websocket

import (
	"errors"
	"io"
	"net"
	"time"
)

const (
	relayBuffer = 16 << 10 // one TLS record
	// relayStall is how long a peer may take none of the output.
	relayStall = 5 * time.Minute
)

// relay returns a connection that a loop can adopt, in place of one that it cannot,
// such as a wrapper with logic of its own. Two goroutines copy between them. It closes
// conn when both are done, or on failure.
func relay(conn net.Conn) (net.Conn, error) {
	near, far, err := connectedPair()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	// Each end learns of any error here from the EOF that follows it.
	inputDone := make(chan struct{})
	go func() {
		defer close(inputDone)
		copyStream(far, conn)
		closeWrite(far)
	}()
	go func() {
		copyStream(stallLimited{conn}, far)
		closeWrite(conn)
		// Closing on unread input would reset the stream, and could lose the Close frame.
		_ = far.Close()
		_ = conn.SetReadDeadline(time.Now().Add(shutdownWait))
		<-inputDone
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}()
	return near, nil
}

// copyStream hides ReadFrom and WriteTo, which would take buffers or pipes of their own.
func copyStream(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, relayBuffer))
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		_ = conn.Close()
	}
}

type stallLimited struct{ net.Conn }

func (c stallLimited) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(relayStall)) // without deadlines it waits
	return c.Conn.Write(p)
}
