package main

import (
	"sync/atomic"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// queries counts the statements that traced connections have run. SQLite itself
// does the counting, so every contender is measured alike and unmodified.
var queries atomic.Int64

// traceQueries traces every connection opened until the result is called.
func traceQueries() (stop func()) {
	tls := libc.NewTLS()
	sqlite3.Xsqlite3_auto_extension(tls, callback(traceConnection))
	return func() {
		sqlite3.Xsqlite3_cancel_auto_extension(tls, callback(traceConnection))
		tls.Close()
	}
}

func traceConnection(tls *libc.TLS, db, _, _ uintptr) int32 {
	return sqlite3.Xsqlite3_trace_v2(tls, db, sqlite3.SQLITE_TRACE_STMT, callback(countQuery), 0)
}

func countQuery(*libc.TLS, uint32, uintptr, uintptr, uintptr) int32 {
	queries.Add(1)
	return 0
}

// callback turns a top-level function into what the translated C code calls.
func callback[F any](f F) uintptr { return *(*uintptr)(unsafe.Pointer(&f)) }
