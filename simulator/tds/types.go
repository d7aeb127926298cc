package tds

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
)

const (
	typeNull           = 0x1f
	typeGUID           = 0x24
	typeInt            = 0x26
	typeDate           = 0x28
	typeDateTime2      = 0x2a
	typeDateTimeOffset = 0x2b
	typeVariant        = 0x62
	typeBit            = 0x68
	typeNumeric        = 0x6c
	typeFloat          = 0x6d
	typeDateTime       = 0x6f
	typeVarBinary      = 0xa5
	typeVarChar        = 0xa7
	typeNVarChar       = 0xe7

	unlimited = 0xffff // the length of a (max) type
)

// collation is SQL_Latin1_General_CP1_CI_AS.
var collation = []byte{0x09, 0x04, 0xd0, 0x00, 0x34}

// A dataType is how a column is described and how its values are written.
type dataType struct {
	info []byte
	// prefix is the size of a value's length; 8 means chunks.
	prefix int
	// encode appends a value that is not NULL, and reports whether it fits.
	encode func(b []byte, value any) ([]byte, bool)
}

func parseType(text string) (dataType, error) {
	name, arguments, _ := strings.Cut(strings.TrimSuffix(strings.ToLower(text), ")"), "(")
	first, second, _ := strings.Cut(arguments, ",")
	size, _ := strconv.Atoi(first) // 0 for max or none
	switch name {
	case "bit":
		return integer(typeBit, 1, 0, 1), nil
	case "tinyint":
		return integer(typeInt, 1, 0, math.MaxUint8), nil
	case "smallint":
		return integer(typeInt, 2, math.MinInt16, math.MaxInt16), nil
	case "int":
		return integer(typeInt, 4, math.MinInt32, math.MaxInt32), nil
	case "bigint":
		return integer(typeInt, 8, math.MinInt64, math.MaxInt64), nil
	case "real":
		return dataType{[]byte{typeFloat, 4}, 1, from(appendReal)}, nil
	case "float":
		return dataType{[]byte{typeFloat, 8}, 1, from(appendFloat)}, nil
	case "numeric", "decimal":
		scale, _ := strconv.Atoi(strings.TrimSpace(second))
		return numeric(cmp.Or(size, 18), scale), nil
	case "uniqueidentifier":
		return dataType{[]byte{typeGUID, 16}, 1, appendGUID}, nil
	case "date":
		return dataType{[]byte{typeDate}, 1, from(appendDate)}, nil
	case "datetime":
		return dataType{[]byte{typeDateTime, 8}, 1, from(appendDateTime)}, nil
	case "datetime2":
		return dataType{[]byte{typeDateTime2, 7}, 1, from(appendDateTime2)}, nil
	case "datetimeoffset":
		return dataType{[]byte{typeDateTimeOffset, 7}, 1, from(appendDateTimeOffset)}, nil
	case "sysname":
		return varying(typeNVarChar, 256, from(appendUTF16)), nil
	case "nvarchar", "nchar", "ntext":
		return varying(typeNVarChar, 2*size, from(appendUTF16)), nil
	case "varchar", "char":
		return varying(typeVarChar, size, from(appendLatin1)), nil
	case "varbinary", "binary":
		return varying(typeVarBinary, size, from(func(b, v []byte) []byte { return append(b, v...) })), nil
	case "sql_variant":
		return dataType{le.AppendUint32([]byte{typeVariant}, 8016), 4, appendVariant}, nil
	}
	return dataType{}, fmt.Errorf("type %q cannot be sent", text)
}

func (t dataType) append(b []byte, value any) ([]byte, bool) {
	if value == nil {
		if t.prefix == 2 || t.prefix == 8 {
			return appendNumber(b, math.MaxUint64, t.prefix), true
		}
		return appendNumber(b, 0, t.prefix), true
	}
	if t.prefix == 8 {
		data, ok := t.encode(nil, value)
		b = le.AppendUint64(b, uint64(len(data)))
		if len(data) > 0 {
			b = append(le.AppendUint32(b, uint32(len(data))), data...)
		}
		return le.AppendUint32(b, 0), ok
	}
	start := len(b) + t.prefix
	b, ok := t.encode(appendNumber(b, 0, t.prefix), value)
	var length [8]byte
	le.PutUint64(length[:], uint64(len(b)-start))
	copy(b[start-t.prefix:start], length[:])
	return b, ok
}

// from makes an encoder for values of one Go type.
func from[T any](encode func([]byte, T) []byte) func([]byte, any) ([]byte, bool) {
	return func(b []byte, value any) ([]byte, bool) {
		v, ok := value.(T)
		return encode(b, v), ok
	}
}

func integer(id byte, size int, least, most int64) dataType {
	return dataType{[]byte{id, byte(size)}, 1, func(b []byte, value any) ([]byte, bool) {
		n, ok := value.(int64)
		if flag, isBool := value.(bool); isBool {
			if ok = true; flag {
				n = 1
			}
		}
		return appendNumber(b, uint64(n), size), ok && least <= n && n <= most
	}}
}

func appendReal(b []byte, v float64) []byte  { return le.AppendUint32(b, math.Float32bits(float32(v))) }
func appendFloat(b []byte, v float64) []byte { return le.AppendUint64(b, math.Float64bits(v)) }

func numeric(precision, scale int) dataType {
	return dataType{[]byte{typeNumeric, 17, byte(precision), byte(scale)}, 1, func(b []byte, value any) ([]byte, bool) {
		exact, ok := new(big.Rat).SetString(fmt.Sprint(value))
		if !ok {
			return b, false
		}
		n, _ := new(big.Int).SetString(strings.Replace(exact.FloatString(scale), ".", "", 1), 10)
		sign := byte(min(1, n.Sign()+1))
		if len(n.Abs(n).String()) > min(precision, 38) {
			return b, false
		}
		magnitude := n.FillBytes(make([]byte, 16))
		slices.Reverse(magnitude)
		return append(append(b, sign), magnitude...), true
	}}
}

func appendGUID(b []byte, value any) ([]byte, bool) {
	text, _ := value.(string)
	id, err := uuid.Parse(text)
	slices.Reverse(id[0:4])
	slices.Reverse(id[4:6])
	slices.Reverse(id[6:8])
	return append(b, id[:]...), err == nil
}

// wallClock splits the time as shown in its own zone into days since year 1
// and time of day.
func wallClock(t time.Time) (days int64, clock time.Duration) {
	const day = 24 * 60 * 60
	_, offset := t.Zone()
	seconds := t.Unix() + int64(offset) - time.Time{}.Unix()
	return seconds / day, time.Duration(seconds%day)*time.Second + time.Duration(t.Nanosecond())
}

func appendDate(b []byte, t time.Time) []byte {
	days, _ := wallClock(t)
	return appendNumber(b, uint64(days), 3)
}

// appendDateTime rounds to the type's three-hundredths of a second.
func appendDateTime(b []byte, t time.Time) []byte {
	const year1900 = 693595
	days, clock := wallClock(t.Add(time.Second / 600))
	return le.AppendUint32(le.AppendUint32(b, uint32(days-year1900)), uint32(clock*300/time.Second))
}

func appendDateTime2(b []byte, t time.Time) []byte {
	_, clock := wallClock(t)
	return appendDate(appendNumber(b, uint64(clock/100), 5), t)
}

func appendDateTimeOffset(b []byte, t time.Time) []byte {
	_, offset := t.Zone()
	return le.AppendUint16(appendDateTime2(b, t.UTC()), uint16(offset/60))
}

func appendLatin1(b []byte, s string) []byte {
	text, _ := encoding.ReplaceUnsupported(charmap.Windows1252.NewEncoder()).String(s)
	return append(b, text...)
}

// varying is a string or binary type of size bytes; 0 means (max).
func varying(id byte, size int, encode func([]byte, any) ([]byte, bool)) dataType {
	t := dataType{prefix: 2, encode: encode}
	if size == 0 {
		size, t.prefix = unlimited, 8
	}
	t.info = le.AppendUint16([]byte{id}, uint16(size))
	if id != typeVarBinary {
		t.info = append(t.info, collation...)
	}
	return t
}

func appendVariant(b []byte, value any) ([]byte, bool) {
	const fixedInt, fixedBigint, fixedFloat, fixedDateTime = 0x38, 0x7f, 0x3e, 0x3d
	switch v := value.(type) {
	case int64:
		if v == int64(int32(v)) {
			return le.AppendUint32(append(b, fixedInt, 0), uint32(v)), true
		}
		return le.AppendUint64(append(b, fixedBigint, 0), uint64(v)), true
	case float64:
		return appendFloat(append(b, fixedFloat, 0), v), true
	case time.Time:
		return appendDateTime(append(b, fixedDateTime, 0), v), true
	case string:
		b = append(append(b, typeNVarChar, byte(len(collation)+2)), collation...)
		return appendUTF16(le.AppendUint16(b, 8000), v), true
	}
	return b, false
}
