package simulator

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	statements["SET"] = parseSet
	statements["USE"] = parseUse
	statements["DECLARE"] = parseDeclare
	statements["IF"] = parseIf
	statements["BEGIN"] = parseBegin
	statements["COMMIT"] = parseEndTransaction
	statements["ROLLBACK"] = parseEndTransaction
	statements["PRINT"] = parsePrint
	statements["RAISERROR"] = parseRaiserror
	statements["WAITFOR"] = parseWaitFor
}

func instant(do func(r *request)) statement {
	return statement{run: func(r *request) error { do(r); return nil }}
}

func parseSet(c *tsql.Cursor) statement {
	c.Expect("SET")
	switch {
	case c.Peek().Kind == tsql.Variable:
		assignment := catalog.ParseAssignment(c)
		return statement{run: func(r *request) error { _, err := r.query(assignment); return err }}
	case c.Accept("LOCK_TIMEOUT"):
		milliseconds := c.Int()
		if milliseconds < -1 || milliseconds >= 1<<31 {
			c.Fail(tsql.Errorf(1080, 15, "The integer value %d is out of range.", milliseconds))
		}
		return instant(func(r *request) { r.lockTimeout = int(milliseconds) })
	case c.Accept("DEADLOCK_PRIORITY"):
		low := c.OneOf("LOW", "NORMAL", "HIGH") == "LOW"
		return instant(func(r *request) { r.lowPriority = low })
	case c.Accept("TRANSACTION", "ISOLATION", "LEVEL", "READ"):
		uncommitted := c.OneOf("COMMITTED", "UNCOMMITTED") == "UNCOMMITTED"
		return instant(func(r *request) { r.readsUncommitted = uncommitted })
	case c.Accept("LANGUAGE", "us_english"):
		return instant(func(r *request) { r.english = true })
	case c.Accept("IMPLICIT_TRANSACTIONS", "OFF"):
		return instant(func(*request) {})
	case c.Accept("TEXTSIZE"):
		c.Int()
		return instant(func(*request) {})
	case c.Accept("CONTEXT_INFO"):
		info := []byte(c.Take(tsql.Binary))
		if len(info) > 128 {
			c.Fail(tsql.Errorf(2743, 16, "SET CONTEXT_INFO option requires varbinary (128) NOT NULL parameter."))
		}
		// The views may show it without its trailing zeros.
		return instant(func(r *request) { r.contextInfo = bytes.TrimRight(info, "\x00") })
	}
	var options []string
	c.List(func() {
		options = append(options, c.OneOf("ANSI_NULLS", "ANSI_PADDING", "ANSI_WARNINGS", "ARITHABORT", "CONCAT_NULL_YIELDS_NULL",
			"QUOTED_IDENTIFIER", "NUMERIC_ROUNDABORT", "XACT_ABORT", "NOCOUNT"))
	})
	on := c.OneOf("ON", "OFF") == "ON"
	return instant(func(r *request) {
		for _, option := range options {
			r.options[option] = on
		}
	})
}

func parseUse(c *tsql.Cursor) statement {
	c.Expect("USE")
	name := c.Name()
	return statement{run: func(r *request) error {
		if r.server.spec.Edition == estate.AzureDatabase && r.server.database(name) != r.db {
			return tsql.Errorf(40508, 16, "USE statement is not supported to switch between databases. Use a new connection to connect to a different database.")
		}
		db, err := r.open(name)
		if err != nil {
			return err
		}
		r.conn.DatabaseChanged(r.db.Name, db.Name)
		r.conn.Message(5701, 0, fmt.Sprintf("Changed database context to '%s'.", db.Name), r.server.name())
		r.db = db
		return nil
	}}
}

func parseDeclare(c *tsql.Cursor) statement {
	c.Expect("DECLARE")
	type declaration struct {
		name    string
		of      catalog.Type
		initial *catalog.Query
	}
	var all []declaration
	c.List(func() {
		d := declaration{name: strings.ToLower(c.Take(tsql.Variable)), of: catalog.ParseType(c)}
		if c.Accept("=") {
			d.initial = catalog.ParseExpression(c)
		}
		all = append(all, d)
	})
	return statement{run: func(r *request) error {
		for _, d := range all {
			if _, taken := r.variables[d.name]; taken {
				return tsql.Errorf(134, 15, "The variable name '%s' has already been declared.", d.name)
			}
			if r.variables[d.name] = (catalog.Variable{Type: d.of}); d.initial == nil {
				continue
			}
			value, err := r.value(d.initial)
			if err == nil {
				err = r.variables.Set(d.name, value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}}
}

func parseIf(c *tsql.Cursor) statement {
	c.Expect("IF")
	condition := catalog.ParseCondition(c)
	yes := []statement{parseStatement(c)}
	var no []statement
	if c.Accept("ELSE") {
		no = append(no, parseStatement(c))
	}
	return statement{then: func(r *request) ([]statement, error) {
		holds, err := r.value(condition)
		if r.lastError = 0; holds == true {
			return yes, err
		}
		return no, err
	}}
}

func parseBegin(c *tsql.Cursor) statement {
	c.Expect("BEGIN")
	if c.Accept("TRAN") || c.Accept("TRANSACTION") {
		return instant(func(r *request) { r.transactions++ })
	}
	if c.Accept("TRY") {
		return parseTry(c)
	}
	block := parseBlock(c)
	return statement{then: func(*request) ([]statement, error) { return block, nil }}
}

// parseBlock reads statements up to and with END.
func parseBlock(c *tsql.Cursor) []statement {
	block := []statement{parseStatement(c)}
	for !c.Done() && !c.At("END") {
		block = append(block, parseStatement(c))
	}
	c.Expect("END")
	return block
}

func parseEndTransaction(c *tsql.Cursor) statement {
	verb := c.OneOf("COMMIT", "ROLLBACK")
	_ = c.Accept("TRAN") || c.Accept("TRANSACTION")
	return statement{run: func(r *request) error {
		switch {
		case r.transactions == 0 && verb == "COMMIT":
			return tsql.Errorf(3902, 16, "The COMMIT TRANSACTION request has no corresponding BEGIN TRANSACTION.")
		case r.transactions == 0:
			return tsql.Errorf(3903, 16, "The ROLLBACK TRANSACTION request has no corresponding BEGIN TRANSACTION.")
		case verb == "COMMIT":
			r.transactions--
		default:
			r.transactions = 0
		}
		return nil
	}}
}

func parsePrint(c *tsql.Cursor) statement {
	c.Expect("PRINT")
	text := catalog.ParseExpression(c)
	return statement{command: "PRINT", run: func(r *request) error {
		value, err := r.value(text)
		if err == nil && value != nil {
			r.notice(0, fmt.Sprint(value))
		}
		return err
	}}
}

func parseRaiserror(c *tsql.Cursor) statement {
	c.Expect("RAISERROR", "(")
	text := c.Take(tsql.String)
	c.Expect(",")
	severity := int(c.Int())
	c.Expect(",")
	c.Int()
	c.Expect(")")
	c.Accept("WITH", "NOWAIT")
	return statement{command: "RAISERROR", run: func(r *request) error {
		switch {
		case severity > 18:
			return tsql.Errorf(2754, 16, "Error severity levels greater than 18 can only be specified by members of the sysadmin role, using the WITH LOG option.")
		case severity > 10:
			return tsql.Errorf(50000, severity, "%s", text)
		}
		r.notice(50000, text)
		return nil
	}}
}

func parseWaitFor(c *tsql.Cursor) statement {
	c.Expect("WAITFOR", "DELAY")
	text := c.Take(tsql.String)
	delay, err := time.Parse(time.TimeOnly, text)
	if err != nil {
		c.Fail(tsql.Errorf(148, 15, "Incorrect time syntax in time string '%s' used with WAITFOR.", text))
	}
	return statement{command: "WAITFOR", run: func(r *request) error {
		return r.sleep(r.ctx, delay.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)).Seconds())
	}}
}
