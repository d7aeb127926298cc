package tds

import (
	"fmt"
	"math"
	"time"
)

// A Request is one message from a client that has logged in.
type Request struct {
	Attention bool   // cancel what is running; nothing else is set
	Reset     bool   // a connection pool is reusing the session
	Batch     string // the text of a batch
	Procedure string // or the procedure called by RPC
	Arguments []Argument
}

// An Argument of an RPC call. Its value is nil, int64, float64, string, []byte
// or time.Time.
type Argument struct {
	Name  string // with its @; empty when given by position
	Value any
}

// Read waits for the next request.
func (c *Conn) Read() (Request, error) {
	m, err := readMessage(c.stream)
	if err != nil || m.kind == packetAttention {
		return Request{Attention: true}, err
	}
	d := &decoder{rest: m.body}
	d.bytes(d.number(4) - 4) // headers
	request := Request{Reset: m.reset}
	switch m.kind {
	case packetBatch:
		request.Batch = fromUTF16(d.rest)
	case packetRPC:
		request.Procedure = d.procedure()
		d.number(2) // option flags
		for len(d.rest) > 0 && d.err == nil {
			name := d.text(1)
			d.number(1) // status flags
			request.Arguments = append(request.Arguments, Argument{name, d.value()})
		}
	default:
		return request, fmt.Errorf("tds: packet type %#x is not supported", m.kind)
	}
	return request, d.err
}

func (d *decoder) procedure() string {
	const byID, executeSQL = 0xffff, 10
	length := d.number(2)
	if length != byID {
		return fromUTF16(d.bytes(2 * length))
	}
	if id := d.number(2); id != executeSQL {
		return fmt.Sprintf("procedure %d", id)
	}
	return "sp_executesql"
}

func (d *decoder) value() any {
	switch id := d.number(1); id {
	case typeNull:
		return nil
	case typeInt, typeBit:
		d.number(1)
		return orNull(d.bytes(d.number(1)), decodeInteger)
	case typeFloat:
		d.number(1)
		return orNull(d.bytes(d.number(1)), decodeFloat)
	case typeDateTimeOffset:
		scale := d.number(1)
		return orNull(d.bytes(d.number(1)), func(b []byte) time.Time { return decodeDateTimeOffset(b, scale) })
	case typeVarBinary, typeVarChar, typeNVarChar:
		return d.varying(id)
	default:
		if d.err == nil {
			d.err = fmt.Errorf("tds: parameters of type %#x are not supported", id)
		}
		return nil
	}
}

func orNull[T any](b []byte, decode func([]byte) T) any {
	if len(b) == 0 {
		return nil
	}
	return decode(b)
}

func decodeInteger(b []byte) int64 {
	if len(b) == 1 { // tinyint has no sign
		return int64(b[0])
	}
	unused := max(0, 64-8*len(b))
	return int64(littleEndian(b)) << unused >> unused
}

func decodeFloat(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(le.Uint32(b)))
	}
	return math.Float64frombits(littleEndian(b))
}

func decodeDateTimeOffset(b []byte, scale int) time.Time {
	d := decoder{rest: b}
	ticks, days, minutes := littleEndian(d.bytes(len(b)-5)), d.number(3), int16(d.number(2))
	utc := time.Time{}.AddDate(0, 0, days).Add(time.Duration(ticks) * time.Duration(math.Pow10(9-scale)))
	return utc.In(time.FixedZone("", 60*int(minutes)))
}

func (d *decoder) varying(id int) any {
	chunked := d.number(2) == unlimited
	if id != typeVarBinary {
		d.bytes(len(collation))
	}
	data := []byte{}
	if chunked {
		if littleEndian(d.bytes(8)) == math.MaxUint64 {
			return nil
		}
		for n := d.number(4); n > 0; n = d.number(4) {
			data = append(data, d.bytes(n)...)
		}
	} else {
		n := d.number(2)
		if n == math.MaxUint16 {
			return nil
		}
		data = d.bytes(n)
	}
	switch id {
	case typeNVarChar:
		return fromUTF16(data)
	case typeVarChar:
		return string(data)
	}
	return data
}
