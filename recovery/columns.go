package recovery

import (
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/maintd/maintd/recovery/chain"
)

// The types in this file store a value in a column, and scan it back.

// instant is a time by maintd's clock.
type instant time.Time

func (i instant) Value() (driver.Value, error) {
	if time.Time(i).IsZero() {
		return int64(0), nil
	}
	return time.Time(i).UnixNano(), nil
}

func (i *instant) Scan(column any) error {
	nanoseconds, ok := column.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", column)
	}
	if nanoseconds != 0 {
		*i = instant(time.Unix(0, nanoseconds))
	}
	return nil
}

// serverTime is a time by a server's clock. It takes two columns.
type serverTime struct {
	milliseconds int64
	offset       int
}

func serverTimeOf(t time.Time) serverTime {
	if t.IsZero() {
		return serverTime{}
	}
	_, offset := t.Zone()
	return serverTime{t.UnixMilli(), offset}
}

func (s serverTime) time() time.Time {
	if s.milliseconds == 0 {
		return time.Time{}
	}
	return time.UnixMilli(s.milliseconds).In(time.FixedZone("", s.offset))
}

// lsn is an integer where it fits, which it does until a log has had thousands of virtual files.
type lsn chain.LSN

func (l lsn) Value() (driver.Value, error) {
	number, err := strconv.ParseInt(string(l), 10, 64)
	if err != nil {
		return string(l), nil
	}
	return number, nil
}

func (l *lsn) Scan(column any) error {
	switch stored := column.(type) {
	case int64:
		*l = lsn(strconv.FormatInt(stored, 10))
	case string:
		*l = lsn(stored)
	default:
		return fmt.Errorf("an LSN is stored as %T", column)
	}
	return nil
}

// setID takes 16 bytes if it is a GUID as SQL Server prints one.
type setID string

const guidSize = 16

func (id setID) Value() (driver.Value, error) {
	guid, err := hex.DecodeString(strings.ReplaceAll(string(id), "-", ""))
	if err != nil || len(guid) != guidSize || printGUID(guid) != id {
		return string(id), nil
	}
	return guid, nil
}

func (id *setID) Scan(column any) error {
	if guid, ok := column.([]byte); ok && len(guid) == guidSize {
		*id = printGUID(guid)
		return nil
	}
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("a backup's ID is stored as %T", column)
	}
	*id = setID(text)
	return nil
}

func printGUID(guid []byte) setID {
	digits := strings.ToUpper(hex.EncodeToString(guid))
	return setID(digits[:8] + "-" + digits[8:12] + "-" + digits[12:16] + "-" + digits[16:20] + "-" + digits[20:])
}

// list is a JSON array, or an empty text.
type list[T any] []T

func listAt[T any](items *[]T) *list[T] { return (*list[T])(items) }

func (l list[T]) Value() (driver.Value, error) {
	if len(l) == 0 {
		return "", nil
	}
	text, err := json.Marshal([]T(l))
	return string(text), err
}

func (l *list[T]) Scan(column any) error {
	text, ok := column.(string)
	if !ok {
		return fmt.Errorf("a list is stored as %T", column)
	}
	if text == "" {
		return nil
	}
	return json.Unmarshal([]byte(text), (*[]T)(l))
}
