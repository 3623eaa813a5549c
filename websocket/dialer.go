package websocket

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/fairloop/fairloop/internal/loopio"
	"github.com/fairloop/fairloop/transport"
)

// maxResponseHead bounds the server's answer, up to its blank line.
const maxResponseHead = 64 << 10

// A dialer is a client's handler until the server has agreed.
type dialer struct {
	ctx            context.Context
	done           func(*Conn, *http.Response, error)
	home           *home
	request        *http.Request
	began, timeout time.Duration

	stopWatching func()
	searched     int // for the blank line
	skipped      int // bytes of informational responses
	response     *http.Response
	finished     bool
}

func (d *dialer) OnOpen(raw *transport.Conn) {
	l, ctx := d.home.loop, d.ctx
	abortUnlessFinished := func(cause error) {
		if !d.finished {
			raw.AbortWithError(cause)
		}
	}
	timeout := l.NewTimeout(func() { abortUnlessFinished(os.ErrDeadlineExceeded) })
	timeout.Reset(d.timeout - (l.Now() - d.began))
	stop := context.AfterFunc(ctx, func() {
		_ = loopio.Of(l).Post(func() { abortUnlessFinished(ctx.Err()) }) // or the loop has closed it
	})
	d.stopWatching = func() {
		timeout.Stop()
		stop()
	}
	if err := d.request.Write(raw); err != nil {
		raw.AbortWithError(err)
	}
}

func (d *dialer) OnData(raw *transport.Conn, data []byte) int {
	size := headSize(data, d.searched)
	if d.skipped+size > maxResponseHead || size == 0 && d.skipped+len(data) > maxResponseHead {
		raw.AbortWithError(fmt.Errorf("%w: the response's headers are over %d bytes", ErrHandshake, maxResponseHead))
		return 0
	}
	if size == 0 {
		d.searched = len(data)
		return 0
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(data)), d.request)
	if err != nil {
		raw.AbortWithError(fmt.Errorf("%w: %w", ErrHandshake, err))
		return 0
	}
	if response.StatusCode/100 == 1 && response.StatusCode != http.StatusSwitchingProtocols {
		d.searched, d.skipped = 0, d.skipped+size
		return size
	}
	body, _ := io.ReadAll(response.Body) // the rest of it is not awaited
	response.Body, d.response = io.NopCloser(bytes.NewReader(body)), response
	c, err := d.accept(response)
	if err != nil {
		raw.AbortWithError(err)
		return 0
	}
	home, done := d.home, d.done
	d.stopWatching()
	*d = dialer{finished: true} // the connection keeps its first handler, and need not keep the rest
	raw.SetHandler((*wire)(c))
	defer done(c, response, nil) // also if OnOpen calls runtime.Goexit, as t.FailNow does
	c.open(raw, home)
	return size
}

// headSize returns the length up to the end of the first blank line, or zero.
func headSize(data []byte, searched int) int {
	for at := max(searched-2, 0); ; {
		i := bytes.IndexByte(data[at:], '\n')
		if i < 0 {
			return 0
		}
		at += i + 1
		for _, blank := range []string{"\r\n", "\n"} {
			if bytes.HasPrefix(data[at:], []byte(blank)) {
				return at + len(blank)
			}
		}
	}
}

// accept checks the response, and returns a connection that is not open yet.
func (d *dialer) accept(r *http.Response) (*Conn, error) {
	options, chosen := d.home.options, slices.Collect(subprotocolsIn(r.Header))
	switch {
	case r.StatusCode != http.StatusSwitchingProtocols:
		return nil, fmt.Errorf("%w: the server answered %d %s", ErrHandshake, r.StatusCode, http.StatusText(r.StatusCode))
	case !namesUpgrade(r.Header):
		return nil, fmt.Errorf("%w: the server did not upgrade to websocket", ErrHandshake)
	case r.Header.Get(acceptHeader) != acceptFor(d.request.Header.Get(keyHeader)):
		return nil, fmt.Errorf("%w: Sec-WebSocket-Accept does not match the key", ErrHandshake)
	case len(chosen) > 1 || len(chosen) == 1 && !slices.Contains(options.Subprotocols, chosen[0]):
		return nil, fmt.Errorf("%w: the server chose a subprotocol that was not offered: %q", ErrHandshake, chosen)
	}
	agreed, err := options.Compression.acceptAnswer(r.Header)
	if err != nil {
		return nil, err
	}
	return newConn(agreed, options.firstSubprotocolIn(r.Header)), nil
}

func (d *dialer) OnClose(_ *transport.Conn, cause error) {
	d.stopWatching()
	if d.finished = true; errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	if !errors.Is(cause, ErrHandshake) {
		cause = fmt.Errorf("websocket: awaiting the server's answer: %w", cause)
	}
	d.done(nil, d.response, cause)
}
