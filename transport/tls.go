package transport

import (
	"crypto/tls"
	"errors"
	"io"

	"github.com/fairloop/fairloop/internal/buffer"
	"github.com/fairloop/fairloop/internal/tlsbuffer"
)

const (
	recordSize = 16 << 10
	// Plaintext is encrypted, and decrypted input offered, this much at a time.
	tlsBatch = 128 << 10
	// Only a peer that asks for key updates and never reads can pile up this much ciphertext.
	maxUnasked = 1 << 20
)

// A tlsLayer runs crypto/tls over memory. Writes stay plaintext in Conn.out, under its
// watermarks and caps, and are encrypted when they can be sent, so a phase's writes share
// records.
type tlsLayer struct {
	conn      *Conn
	tls       *tls.Conn
	handshake *handshake // or nil, once it has succeeded

	// Guarded by conn.mu.
	established bool           // the loop sets it
	ciphertext  *buffer.Output // behind any plaintext from before the handshake
	unasked     int            // written while reading, since that was last empty
	buffered    int            // by crypto/tls

	// The loop's.
	begun      bool
	readAhead  []byte // plaintext from before a takeover
	incoming   []byte // ciphertext that crypto/tls has yet to read
	loan       tlsbuffer.Loan
	notified   bool   // the peer has sent close_notify
	alerted    bool   // which takes the place of ours
	notifySize uint16 // of ours, once it is on the wire
}

// addTLS stops delivery at once. Kept input changes hands only in begin, since OnData may be
// running and have more of it to return.
func (c *Conn) addTLS(h *handshake) *tlsLayer {
	t := &tlsLayer{conn: c, handshake: h}
	c.pauses.Or(upgradePause)
	c.mu.Lock()
	t.ciphertext, c.out = c.out, nil
	c.needExtras().layer = t
	c.mu.Unlock()
	c.home.io.RequestFlush(t)
	return t
}

// Flush begins, unless input has come first.
func (t *tlsLayer) Flush() { t.begin() }

func (t *tlsLayer) begin() {
	c := t.conn
	if t.begun || c.status().phase >= phaseAborting {
		return
	}
	t.begun = true
	kept := c.takeKept()
	defer kept.Consume(kept.Len())
	c.pauses.And(^upgradePause)
	c.restartInput()
	ended := c.rewindReads(readSocketEnded)
	if t.handshake != nil {
		t.feedHandshake(kept.Bytes())
	} else {
		c.Unread(t.readAhead)
		t.readAhead = nil
		t.decrypt(kept.Bytes())
	}
	if ended {
		t.socketEnded(c)
	}
}

func (t *tlsLayer) establish() {
	t.conn.mu.Lock()
	t.established, t.handshake = true, nil
	t.conn.unlockAndCharge()
}

func (t *tlsLayer) receive(c *Conn, data []byte) {
	switch t.begin(); {
	case !t.established:
		t.feedHandshake(data)
	case c.status().phase < phaseClosing:
		t.decrypt(data)
	}
}

func (t *tlsLayer) socketEnded(c *Conn) {
	if t.begin(); t.established {
		c.endReads(readEnded)
	} else {
		t.feedHandshakeEOF()
	}
}

func (t *tlsLayer) cutShort() error {
	if t.notified {
		return nil
	}
	return ErrTruncated
}

func (t *tlsLayer) congested(c *Conn) bool { return t.handshake != nil && t.handshake.congested(c) }

// decrypt offers the plaintext of data, and of any records that crypto/tls already has.
func (t *tlsLayer) decrypt(data []byte) {
	c := t.conn
	block := buffer.Get(tlsBatch)
	defer block.Release()
	t.loan.Lend(t.tls, len(data))
	t.incoming = data
	var err error
	for err == nil && c.status().phase < phaseClosing {
		plain := block.Bytes[:0]
		// Reading runs the user's ClientSessionCache.
		c.call(func() { plain, err = t.fill(plain) })
		if len(plain) > 0 {
			c.input(plain)
		}
	}
	t.incoming = nil
	switch {
	case err == nil:
	case errors.Is(err, errNoInput):
		t.noteBuffered(t.loan.Settle(t.tls))
	case errors.Is(err, io.EOF):
		t.notified = true
		c.endReads(readEnded)
	default:
		t.abandon(err)
	}
}

func (t *tlsLayer) fill(plain []byte) (_ []byte, err error) {
	for err == nil && len(plain) < tlsBatch {
		var n int
		n, err = t.tls.Read(plain[len(plain):tlsBatch])
		plain = plain[:len(plain)+n]
	}
	return plain, err
}

func (t *tlsLayer) noteBuffered(size int) {
	if size != t.buffered { // only the loop changes it
		t.conn.mu.Lock()
		t.buffered = size
		t.conn.unlockAndCharge()
	}
}

// abandon closes after a TLS error, whose alert should still reach the peer.
func (t *tlsLayer) abandon(err error) {
	if t.alerted = true; t.conn.Unsent() > 0 {
		t.conn.abort(err)
	} else {
		t.conn.beginClose(err)
	}
}

// prepare fills an empty wire with the next output, or else with close_notify.
func (t *tlsLayer) prepare(c *Conn) (mayEnd bool) {
	if !t.established {
		return c.status().phase == phaseClosing && c.Unsent() == 0
	}
	c.mu.Lock()
	busy := t.ciphertext != nil
	c.mu.Unlock()
	if busy {
		return false
	}
	block := buffer.Get(tlsBatch)
	defer block.Release()
	plain, err := t.nextPlaintext(block.Bytes)
	switch {
	case err != nil:
	case len(plain) > 0:
		if _, err = t.tls.Write(plain); err == nil {
			c.consume(len(plain))
		}
	case c.status().write == writeFlushing && !t.alerted && t.notifySize == 0:
		err = t.tls.CloseWrite()
		c.mu.Lock()
		t.notifySize = uint16(t.ciphertext.Len())
		c.mu.Unlock()
	}
	if err != nil {
		c.abort(err)
	}
	return true
}

// nextPlaintext returns the front of the output, in scratch unless it is one slice
// or fills records by itself.
func (t *tlsLayer) nextPlaintext(scratch []byte) ([]byte, error) {
	parts, file := t.conn.gather(&t.conn.out)
	if len(parts) == 0 && file != nil {
		n, err := file.ReadAt(scratch[:min(file.Size, tlsBatch)], file.Offset)
		if errors.Is(err, io.EOF) {
			err = errShortFile
		}
		return scratch[:n], err
	}
	if len(parts) == 1 || len(parts) > 1 && len(parts[0]) >= recordSize {
		return parts[0][:min(len(parts[0]), tlsBatch)], nil
	}
	for _, p := range parts {
		scratch = append(scratch, p[:min(len(p), tlsBatch-len(scratch))]...)
	}
	return scratch, nil
}

func (t *tlsLayer) sent(c *Conn, n int) {
	c.mu.Lock()
	if t.ciphertext = t.ciphertext.Consume(int64(n)); t.ciphertext == nil {
		t.unasked = 0
	}
	c.noteRoom()
	if t.ciphertext != nil || c.out != nil && t.established {
		c.touch()
	}
	c.unlockAndCharge()
}

func (t *tlsLayer) farewellSize() int { return int(t.notifySize) }

func (t *tlsLayer) wire(*Conn) **buffer.Output { return &t.ciphertext }

func (t *tlsLayer) held() (input, output int) {
	if input = t.buffered; t.handshake != nil {
		input += t.handshake.held()
	}
	return input, t.ciphertext.Held()
}

func (t *tlsLayer) close(*Conn) {
	if t.handshake != nil {
		t.handshake.stop()
	} else {
		t.loan.End(t.tls)
	}
}

func (*tlsLayer) closed(c *Conn, cause error) {
	if !c.opened {
		c.reportUnopened(cause)
	}
}
