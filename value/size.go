package value

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Size is a number of bytes, written like 65536, 64KB or 1.5 GB. As in SQL
// Server, a KB is 1,024 bytes.
type Size int64

// Units of Size.
const (
	KB Size = 1 << (10 * (iota + 1))
	MB
	GB
	TB
)

const sizePrefixes = "KMGT"

var sizeText = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([KMGT])(?:I?B)?|B?)$`)

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	part := sizeText.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(string(text))))
	if part == nil {
		return fmt.Errorf("%q is not a size; write it like 64KB, 4MB or 100GB", text)
	}
	bytes, _ := strconv.ParseFloat(part[1], 64)
	if part[2] != "" {
		bytes *= float64(KB << (10 * strings.Index(sizePrefixes, part[2])))
	}
	if bytes >= math.MaxInt64 {
		return fmt.Errorf("%q is too large a size", text)
	}
	*s = Size(bytes)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String uses the largest unit that is exact.
func (s Size) String() string {
	unit := "B"
	for _, prefix := range sizePrefixes {
		if s == 0 || s%KB != 0 {
			break
		}
		s /= KB
		unit = string(prefix) + "B"
	}
	return strconv.FormatInt(int64(s), 10) + unit
}
