package main

import (
	"bytes"
	"database/sql"
	"log"
	"net/url"
	"path/filepath"

	_ "modernc.org/sqlite" // the "sqlite" driver
)

var body = bytes.Repeat([]byte("x"), 200)

// queue is a contender, running on a fresh file.
type queue interface {
	// send returns once one message is durable.
	send()

	// close stops the readers and the database.
	close()
}

// events are what a queue reports. Neither may block.
type events struct {
	started      func() // a handler has a message
	acknowledged func() // a message's end is committed
}

type contender struct {
	name  string
	start func(dir string, readers int, on events) queue
}

var contenders = []contender{
	{"maintd", func(dir string, readers int, on events) queue { return startMaintd(dir, readers, on) }},
	{"goqite", startGoqite},
	{"River", startRiver},
}

// openPeerDatabase gives a peer the durability that maintd has, and the single
// connection that both peers' documentation asks for.
func openPeerDatabase(dir string) *sql.DB {
	address := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(filepath.Join(dir, "peer.db")),
		RawQuery: "_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
			"&_pragma=fullfsync(1)&_pragma=temp_store(MEMORY)&_pragma=cache_size(-8192)"}
	db, err := sql.Open("sqlite", address.String())
	check(err)
	db.SetMaxOpenConns(1)
	return db
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
