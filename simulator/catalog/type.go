package catalog

import (
	"fmt"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

// Kind is a T-SQL data type without its size. Kinds are listed by rising
// precedence: where two meet, the earlier is converted to the later.
type Kind int

// Beside each kind is the Go type of its values in a Result; NULL is nil.
const (
	untyped   Kind = iota // the literal NULL
	Binary                // []byte
	VarBinary             // []byte
	Char                  // string
	VarChar               // string
	NChar                 // string
	NVarChar              // string
	GUID                  // uuid.UUID
	Bit                   // bool
	TinyInt               // int64
	SmallInt              // int64
	Int                   // int64
	BigInt                // int64
	Numeric               // decimal.Decimal
	Real                  // float64
	Float                 // float64
	DateTime              // time.Time, labelled UTC
	DateTime2             // time.Time, labelled UTC
	variant               // sql_variant, which never leaves a CAST
)

var kindNames = [...]string{
	"NULL", "binary", "varbinary", "char", "varchar", "nchar", "nvarchar", "uniqueidentifier",
	"bit", "tinyint", "smallint", "int", "bigint", "numeric", "real", "float",
	"datetime", "datetime2", "sql_variant",
}

func (k Kind) String() string { return kindNames[k] }

// Max is the Size of nvarchar(max) and its like.
const Max = -1

// Type is a T-SQL data type.
type Type struct {
	Kind  Kind
	Size  int // characters, bytes or digits
	Scale int
}

// String is the type as T-SQL writes it.
func (t Type) String() string {
	switch {
	case t.Size == Max:
		return t.Kind.String() + "(max)"
	case t.Kind == Numeric:
		return fmt.Sprintf("numeric(%d,%d)", t.Size, t.Scale)
	case t.Size > 0:
		return fmt.Sprintf("%s(%d)", t.Kind, t.Size)
	}
	return t.Kind.String()
}

var (
	bitType    = Type{Kind: Bit}
	intType    = Type{Kind: Int}
	bigIntType = Type{Kind: BigInt}
	textType   = Type{Kind: NVarChar, Size: Max}
)

func (t Type) isBinary() bool  { return t.Kind == Binary || t.Kind == VarBinary }
func (t Type) isText() bool    { return t.Kind >= Char && t.Kind <= NVarChar }
func (t Type) isInteger() bool { return t.Kind >= Bit && t.Kind <= BigInt }
func (t Type) isNumber() bool  { return t.Kind >= Bit && t.Kind <= Float }
func (t Type) isTime() bool    { return t.Kind == DateTime || t.Kind == DateTime2 }

// isWide marks whole numbers such as LSNs, which no SQLite number holds exactly.
func (t Type) isWide() bool {
	return t.Kind == Numeric && t.Scale == 0 && t.Size > 20 && t.Size < maxDigits
}

const maxDigits = 38

var typesByName = func() map[string]Type {
	types := map[string]Type{
		"sysname": {Kind: NVarChar, Size: 128}, "ntext": textType, "integer": intType,
		"decimal": {Kind: Numeric},
		// The driver declares a time.Time argument so; its offset is ignored.
		"datetimeoffset": {Kind: DateTime2},
	}
	for kind := Binary; kind <= variant; kind++ {
		types[kind.String()] = Type{Kind: kind}
	}
	return types
}()

// ParseType reads a type as a declaration gives it, where a missing size is 1.
func ParseType(c *tsql.Cursor) Type { return parseType(c, 1) }

// MustType reads a type written in the simulator's own source.
func MustType(text string) Type {
	c := tsql.NewCursor(text)
	t := ParseType(c)
	if c.Err() != nil || !c.Done() {
		panic(fmt.Sprintf("catalog: bad type %q", text))
	}
	return t
}

func parseType(c *tsql.Cursor, defaultSize int) Type {
	name := c.Name()
	t, known := typesByName[strings.ToLower(name)]
	switch {
	case !known:
		c.Fail(tsql.Unsupported("the type %s", name))
	case t.Size != 0:
	case t.isText() || t.isBinary():
		t.Size = parseSize(c, t.Kind, defaultSize)
	case t.Kind == Numeric:
		t.Size, t.Scale = parsePrecision(c)
	case t.Kind == DateTime2:
		t.Scale = 7
		if c.Accept("(") {
			c.Int()
			c.Expect(")")
		}
	}
	return t
}

func parseSize(c *tsql.Cursor, kind Kind, defaultSize int) int {
	if c.Accept("(", "MAX", ")") {
		return Max
	}
	if !c.Accept("(") {
		return defaultSize
	}
	size, limit := int(c.Int()), 8000
	if kind == NChar || kind == NVarChar {
		limit = 4000
	}
	if size < 1 || size > limit {
		c.Fail(tsql.Errorf(131, 15, "The size (%d) given to the type '%s' is outside 1 to %d.", size, kind, limit))
	}
	c.Expect(")")
	return size
}

func parsePrecision(c *tsql.Cursor) (digits, scale int) {
	if !c.Accept("(") {
		return 18, 0
	}
	digits = int(c.Int())
	if c.Accept(",") {
		scale = int(c.Int())
	}
	if digits < 1 || digits > maxDigits || scale < 0 || scale > digits {
		c.Fail(tsql.Errorf(2750, 16, "Precision %d with scale %d is not valid.", digits, scale))
	}
	c.Expect(")")
	return digits, scale
}

// common is the type in which values of a and b are compared or combined.
func common(a, b Type) Type {
	if a.Kind < b.Kind {
		a, b = b, a
	}
	switch {
	case a.isText() && b.isText(), a.isBinary() && b.isBinary():
		if a.Size != Max && (b.Size == Max || b.Size > a.Size) {
			a.Size = b.Size
		}
	case a.Kind == Numeric && b.isWide():
		return b
	case a.Kind == Numeric && !a.isWide() && b.Kind != untyped && a != b:
		return Type{Kind: Numeric, Size: maxDigits, Scale: max(a.Scale, b.Scale)}
	}
	return a
}
