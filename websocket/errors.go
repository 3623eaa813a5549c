package websocket

import (
	"errors"
	"fmt"
	"os"
)

// A Code says why a connection closed. Those from 4000 to 4999 are the
// application's own.
type Code uint16

// The codes of RFC 6455 and its registry. NoCode stands for a Close frame without
// a code, and Abnormal for an end without a Close frame; neither is ever on the wire.
const (
	Normal           Code = 1000
	GoingAway        Code = 1001
	ProtocolError    Code = 1002
	UnsupportedData  Code = 1003
	NoCode           Code = 1005
	Abnormal         Code = 1006
	InvalidData      Code = 1007
	PolicyViolation  Code = 1008
	TooLarge         Code = 1009
	MissingExtension Code = 1010
	InternalError    Code = 1011
	ServiceRestart   Code = 1012
	TryAgainLater    Code = 1013
	BadGateway       Code = 1014
)

func (c Code) allowedOnWire() bool {
	return Normal <= c && c <= UnsupportedData || InvalidData <= c && c <= BadGateway || 3000 <= c && c <= 4999
}

// What a peer did wrong. The cause in OnClose wraps these.
var (
	// ErrProtocol means that a frame broke a rule of the protocol.
	ErrProtocol = errors.New("websocket: protocol error")
	// ErrInvalidText means that text was not UTF-8. Sending such text returns it too.
	ErrInvalidText = errors.New("websocket: text is not valid UTF-8")
	// ErrTooLarge means that a message passed Options.MaxMessage.
	ErrTooLarge = errors.New("websocket: message is too large")
	// ErrFlood means that the peer passed Options.MaxControlRate.
	ErrFlood = errors.New("websocket: too many control frames or empty fragments")
	// ErrNoHeartbeat means that the peer did not answer a ping in time.
	ErrNoHeartbeat = fmt.Errorf("websocket: no answer to a ping: %w", os.ErrDeadlineExceeded)
)

// ErrHandshake is wrapped by the error of an opening handshake that either side
// refused.
var ErrHandshake = errors.New("websocket: handshake failed")

// A CloseError is how a connection ended.
type CloseError struct {
	// Code and Reason are from the first Close frame, whoever sent it. Without one
	// the code is Abnormal.
	Code   Code
	Reason string
	// Err is io.EOF if the peer sent that frame, and net.ErrClosed after Close.
	// Otherwise it is one of this package's errors, os.ErrDeadlineExceeded, a
	// *loop.PanicError, or a cause of package transport.
	Err error
}

// Error gives the code, the reason and the cause. It is goroutine-safe.
func (e *CloseError) Error() string {
	if e.Reason == "" {
		return fmt.Sprintf("websocket: closed with code %d: %v", e.Code, e.Err)
	}
	// The reason may be the peer's text.
	return fmt.Sprintf("websocket: closed with code %d %q: %v", e.Code, e.Reason, e.Err)
}

// Unwrap returns Err. It is goroutine-safe.
func (e *CloseError) Unwrap() error { return e.Err }

func protocolError(reason string) *CloseError { return &CloseError{ProtocolError, reason, ErrProtocol} }

func invalidText() *CloseError { return &CloseError{InvalidData, "invalid UTF-8", ErrInvalidText} }

func tooLarge(limit int) *CloseError {
	return &CloseError{TooLarge, fmt.Sprintf("the limit is %d bytes", limit), ErrTooLarge}
}
