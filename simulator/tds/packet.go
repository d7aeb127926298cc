// Package tds is the server side of the Tabular Data Stream protocol, as far
// as the simulator needs it: login, TLS, batches, RPC, attention and replies.
package tds

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
)

// Packet types.
const (
	packetBatch     = 0x01
	packetRPC       = 0x03
	packetReply     = 0x04
	packetAttention = 0x06
	packetToken     = 0x08
	packetLogin     = 0x10
	packetPrelogin  = 0x12
)

const (
	statusLast  = 0x01
	statusReset = 0x08

	headerSize = 8
	packetSize = 4096
	maxMessage = 64 << 20
)

var le = binary.LittleEndian

// A message is the payload of consecutive packets, up to the one marked last.
type message struct {
	kind  byte
	reset bool
	body  []byte
}

func readMessage(r io.Reader) (message, error) {
	var m message
	for {
		var header [headerSize]byte
		if _, err := io.ReadFull(r, header[:]); err != nil {
			return m, err
		}
		size := int(binary.BigEndian.Uint16(header[2:])) - headerSize
		if size < 0 || len(m.body)+size > maxMessage {
			return m, fmt.Errorf("tds: bad packet length %d", size+headerSize)
		}
		m.kind = header[0]
		m.reset = m.reset || header[1]&statusReset != 0
		m.body = append(m.body, make([]byte, size)...)
		if _, err := io.ReadFull(r, m.body[len(m.body)-size:]); err != nil {
			return m, err
		}
		if header[1]&statusLast != 0 {
			return m, nil
		}
	}
}

// writePackets sends body in as many packets as it takes. Unless last is set,
// the message stays open.
func writePackets(w io.Writer, kind byte, body []byte, last bool) error {
	out := make([]byte, 0, len(body)+(len(body)/(packetSize-headerSize)+1)*headerSize)
	for more := true; more; {
		n := min(len(body), packetSize-headerSize)
		more = n < len(body)
		var status byte
		if last && !more {
			status = statusLast
		}
		out = binary.BigEndian.AppendUint16(append(out, kind, status), uint16(n+headerSize))
		out = append(append(out, 0, 0, 1, 0), body[:n]...)
		body = body[n:]
	}
	_, err := w.Write(out)
	return err
}

var errShort = errors.New("tds: message ends too early")

// A decoder reads a message body. After the first failure it yields zeros, so
// callers check err once.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) bytes(n int) []byte {
	if d.err == nil && (n < 0 || n > len(d.rest)) {
		d.err = errShort
	}
	if d.err != nil {
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) number(size int) int { return int(littleEndian(d.bytes(size))) }

func (d *decoder) text(lengthSize int) string { return fromUTF16(d.bytes(2 * d.number(lengthSize))) }

func littleEndian(b []byte) uint64 {
	var padded [8]byte
	copy(padded[:], b)
	return le.Uint64(padded[:])
}

func appendNumber(b []byte, n uint64, size int) []byte {
	return le.AppendUint64(b, n)[:len(b)+size]
}

func fromUTF16(b []byte) string {
	units := make([]uint16, len(b)/2)
	for i := range units {
		units[i] = le.Uint16(b[2*i:])
	}
	return string(utf16.Decode(units))
}

func appendUTF16(b []byte, s string) []byte {
	for _, r := range s {
		if r > 0xffff {
			high, low := utf16.EncodeRune(r)
			b, r = le.AppendUint16(b, uint16(high)), low
		}
		b = le.AppendUint16(b, uint16(r))
	}
	return b
}

// appendText writes s after its length in characters, cut to what that length
// can express.
func appendText(b []byte, s string, lengthSize int) []byte {
	text := appendUTF16(nil, s)
	n := min(len(text)/2, 1<<(8*lengthSize)-1)
	return append(appendNumber(b, uint64(n), lengthSize), text[:2*n]...)
}
