package catalog

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/maintd/maintd/simulator/tsql"
)

// Inside SQLite a value is held as:
//
//	int64    integers, bit, and times as microseconds of their wall clock
//	float64  real, float and numeric
//	string   text, GUIDs, and wide numbers, padded with zeros so that they sort
//	[]byte   binary

// store turns a value from the simulator into the form held for type to.
func store(value any, to Type) (any, error) {
	switch v := value.(type) {
	case nil:
		return nil, nil
	case int:
		value = int64(v)
	case bool:
		value = truth(v)
	case time.Time:
		return storeTime(v, to)
	case uuid.UUID:
		if v == uuid.Nil {
			return nil, nil
		}
		value = strings.ToUpper(v.String())
	case *big.Int:
		if v == nil {
			return nil, nil
		}
		value = v.String()
	case decimal.Decimal:
		value = v.String()
	case []byte:
		if v == nil {
			return nil, nil
		}
	case int64, float64, string:
	default:
		return nil, fmt.Errorf("catalog: a %T cannot be a %s", value, to.Kind)
	}
	return convert(value, Type{Kind: variant}, to)
}

func storeTime(t time.Time, to Type) (any, error) {
	if t.IsZero() {
		return nil, nil
	}
	if to.Kind == variant {
		return t.Format("2006-01-02T15:04:05.000"), nil
	}
	_, offset := t.Zone()
	return convert(t.UnixMicro()+int64(offset)*1e6, Type{Kind: DateTime2}, to)
}

func truth(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// export turns a held value into the Go type that its kind has in a Result.
func export(value any, t Type) any {
	switch {
	case value == nil:
		return nil
	case t.Kind == Bit:
		return value != int64(0)
	case t.Kind == GUID:
		return uuid.MustParse(value.(string))
	case t.isTime():
		return time.UnixMicro(value.(int64)).UTC()
	case t.isWide():
		return decimal.RequireFromString(value.(string))
	case t.Kind == Numeric:
		return decimal.NewFromFloat(value.(float64)).Round(int32(t.Scale))
	}
	return value
}

// convert is CAST on a held value.
func convert(value any, from, to Type) (any, error) {
	if value == nil || to.Kind == variant {
		return value, nil
	}
	if from.Kind == variant {
		from = baseType(value)
	}
	switch {
	case to.isText() && !from.isBinary():
		return toText(value, from, to)
	case to.isInteger() && from.isInteger():
		return fitInteger(value, to)
	case to.isNumber() && (from.isNumber() || from.isText()):
		return toNumber(value, from, to)
	case to.isTime() && (from.isTime() || from.isText()):
		return toTime(value, to)
	case to.isBinary() && from.isBinary():
		return fitBinary(value.([]byte), to), nil
	case to.Kind == GUID && (from.Kind == GUID || from.isText()):
		id, err := uuid.Parse(value.(string))
		if err != nil {
			return nil, tsql.Errorf(8169, 16, "Conversion failed when converting from a character string to uniqueidentifier.")
		}
		return strings.ToUpper(id.String()), nil
	}
	return nil, tsql.Unsupported("converting %s to %s", from.Kind, to.Kind)
}

// baseType is the type of what a sql_variant holds.
func baseType(value any) Type {
	switch value.(type) {
	case int64:
		return bigIntType
	case float64:
		return Type{Kind: Float}
	case []byte:
		return Type{Kind: VarBinary, Size: Max}
	}
	return textType
}

func overflow(to Type) error {
	return tsql.Errorf(8115, 16, "Arithmetic overflow error converting expression to data type %s.", to.Kind)
}

func fitInteger(value any, to Type) (any, error) {
	switch n := value.(int64); {
	case to.Kind == Bit:
		return truth(n != 0), nil
	case to.Kind == TinyInt && n != int64(uint8(n)),
		to.Kind == SmallInt && n != int64(int16(n)),
		to.Kind == Int && n != int64(int32(n)):
		return nil, overflow(to)
	}
	return value, nil
}

func toNumber(value any, from, to Type) (any, error) {
	if f, ok := value.(float64); ok && to.Kind >= Real {
		return fitFloat(f, to), nil
	}
	number, err := exactly(value)
	if err != nil || from.isText() && to.isInteger() && !number.IsInteger() {
		return nil, tsql.Errorf(245, 16, "Conversion failed when converting the %s value '%v' to data type %s.", from.Kind, value, to.Kind)
	}
	switch {
	case to.Kind == Bit:
		return truth(!number.IsZero()), nil
	case to.isInteger():
		if whole := number.BigInt(); whole.IsInt64() {
			return fitInteger(whole.Int64(), to)
		}
		return nil, overflow(to)
	case to.Kind >= Real:
		return fitFloat(number.InexactFloat64(), to), nil
	}
	number = number.Round(int32(to.Scale))
	switch {
	case number.Abs().Cmp(decimal.New(1, int32(to.Size-to.Scale))) >= 0:
		return nil, overflow(to)
	case to.isWide() && number.IsNegative():
		return nil, tsql.Unsupported("negative numbers of over 20 digits")
	case to.isWide():
		return fmt.Sprintf("%0*s", maxDigits, number), nil
	}
	return number.InexactFloat64(), nil
}

func exactly(value any) (decimal.Decimal, error) {
	switch v := value.(type) {
	case int64:
		return decimal.NewFromInt(v), nil
	case float64:
		return decimal.NewFromString(strconv.FormatFloat(v, 'g', -1, 64))
	}
	return decimal.NewFromString(strings.TrimSpace(value.(string)))
}

func fitFloat(f float64, to Type) float64 {
	if to.Kind == Real {
		return float64(float32(f))
	}
	return f
}

func toText(value any, from, to Type) (any, error) {
	var text string
	switch {
	case from.isInteger():
		text = strconv.FormatInt(value.(int64), 10)
	case from.Kind == Numeric:
		text = export(value, from).(decimal.Decimal).StringFixed(int32(from.Scale))
	case from.isNumber():
		text = strconv.FormatFloat(value.(float64), 'g', 6, 64)
	case from.isTime():
		return nil, tsql.Unsupported("converting a time to text")
	default:
		text = value.(string)
	}
	if from.isNumber() && to.Size != Max && len(text) > to.Size {
		return nil, overflow(to)
	}
	return fitText(text, to), nil
}

// fitText cuts or pads text to its type's size, which counts UTF-16 units.
func fitText(text string, to Type) string {
	fixed := to.Kind == Char || to.Kind == NChar
	if to.Size == Max || !fixed && len(text) <= to.Size {
		return text
	}
	units := utf16.Encode([]rune(text))
	for fixed && len(units) < to.Size {
		units = append(units, ' ')
	}
	return string(utf16.Decode(units[:min(len(units), to.Size)]))
}

func fitBinary(bytes []byte, to Type) []byte {
	if to.Size == Max || to.Kind == VarBinary && len(bytes) <= to.Size {
		return bytes
	}
	fitted := make([]byte, to.Size)
	copy(fitted, bytes)
	return fitted
}

// ParseTime reads the forms of date and time that mean the same in every language.
func ParseTime(text string) (time.Time, error) {
	for _, layout := range []string{"2006-01-02T15:04:05", "20060102 15:04:05", "20060102"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, tsql.Errorf(241, 16, "Conversion failed when converting date and/or time from character string.")
}

func toTime(value any, to Type) (any, error) {
	micros, ok := value.(int64)
	if !ok {
		t, err := ParseTime(value.(string))
		if err != nil {
			return nil, err
		}
		micros = t.UnixMicro()
	}
	if to.Kind == DateTime {
		// A datetime counts in 300ths of a second.
		const tick = 1e6 / 300.0
		fraction := micros % 1e6
		micros += int64(math.Round(math.Round(float64(fraction)/tick)*tick)) - fraction
	}
	return micros, nil
}
