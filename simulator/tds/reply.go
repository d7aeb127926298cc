package tds

import (
	"encoding/binary"
	"fmt"
)

const (
	tokenColumns     = 0x81
	tokenError       = 0xaa
	tokenInfo        = 0xab
	tokenLoginAck    = 0xad
	tokenRow         = 0xd1
	tokenEnvChange   = 0xe3
	tokenFedAuthInfo = 0xee
	tokenDone        = 0xfd
	tokenDoneProc    = 0xfe
	tokenDoneInProc  = 0xff
)

// Status says how a statement or a whole reply ended.
type Status uint16

// The flags of a Status.
const (
	more      Status = 0x01
	Failed    Status = 0x02
	counted   Status = 0x10
	Cancelled Status = 0x20
	Fatal     Status = 0x100
)

// A Column of a result set. Type is written as in T-SQL: "numeric(25,0)".
type Column struct{ Name, Type string }

func (c *Conn) token(token byte, body []byte) {
	c.reply = append(le.AppendUint16(append(c.reply, token), uint16(len(body))), body...)
}

// LoginAck accepts the login.
func (c *Conn) LoginAck(major, build int) {
	const tds74, changeCollation, changePacketSize = 0x74000004, 7, 4
	c.token(tokenEnvChange, append(append([]byte{changeCollation, byte(len(collation))}, collation...), 0))
	ack := appendText(binary.BigEndian.AppendUint32([]byte{1}, tds74), "Microsoft SQL Server", 1)
	c.token(tokenLoginAck, binary.BigEndian.AppendUint16(append(ack, byte(major), 0), uint16(build)))
	size := fmt.Sprint(packetSize)
	c.token(tokenEnvChange, appendText(appendText([]byte{changePacketSize}, size, 1), size, 1))
}

// DatabaseChanged tells the client its current database.
func (c *Conn) DatabaseChanged(from, to string) {
	const changeDatabase = 1
	c.token(tokenEnvChange, appendText(appendText([]byte{changeDatabase}, to, 1), from, 1))
}

// Message sends an error or, at severity 10 and below, a notice.
func (c *Conn) Message(number, severity int, text, server string) {
	const longest = 4000 // characters, as for PRINT
	token := byte(tokenError)
	if severity <= 10 {
		token = tokenInfo
	}
	if characters := []rune(text); len(characters) > longest {
		text = string(characters[:longest])
	}
	body := append(le.AppendUint32(nil, uint32(number)), 1, byte(severity))
	body = appendText(appendText(appendText(body, text, 2), server, 1), "", 1)
	c.token(token, le.AppendUint32(body, 1))
}

// Result sends a result set, or nothing if a value does not fit its column.
func (c *Conn) Result(columns []Column, rows [][]any) error {
	b := le.AppendUint16(append(c.reply, tokenColumns), uint16(len(columns)))
	types := make([]dataType, len(columns))
	for i, column := range columns {
		var err error
		if types[i], err = parseType(column.Type); err != nil {
			return err
		}
		b = append(b, 0, 0, 0, 0, 1, 0) // no user type; nullable
		b = appendText(append(b, types[i].info...), column.Name, 1)
	}
	for _, row := range rows {
		b = append(b, tokenRow)
		for i, value := range row {
			var ok bool
			if b, ok = types[i].append(b, value); !ok {
				return fmt.Errorf("value %v of column %q does not fit %s", value, columns[i].Name, columns[i].Type)
			}
		}
	}
	c.reply = b
	return nil
}

// Begin starts the reply to a request.
func (c *Conn) Begin(request Request) { c.inRPC = request.Procedure != "" }

// Done ends one statement. A negative count of rows is left out.
func (c *Conn) Done(status Status, rows int) {
	token := byte(tokenDone)
	if c.inRPC {
		token = tokenDoneInProc
	}
	if rows >= 0 {
		status |= counted
	}
	c.done(token, status|more, max(rows, 0))
}

// Flush sends what there is of the reply.
func (c *Conn) Flush() error {
	if len(c.reply) == 0 {
		return nil
	}
	return c.send(false)
}

// End completes the reply and sends it.
func (c *Conn) End(status Status) error {
	token := byte(tokenDone)
	if c.inRPC && status&Cancelled == 0 {
		token = tokenDoneProc
	}
	c.done(token, status, 0)
	return c.send(true)
}

func (c *Conn) done(token byte, status Status, rows int) {
	c.reply = le.AppendUint64(append(le.AppendUint16(append(c.reply, token), uint16(status)), 0, 0), uint64(rows))
}

func (c *Conn) send(last bool) error {
	reply := c.reply
	c.reply = nil
	return writePackets(c.stream, packetReply, reply, last)
}
