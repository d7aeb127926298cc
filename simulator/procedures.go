package simulator

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/tsql"
)

// procedure is a system procedure. Its arguments come in the order of its
// parameters, as nil, int64 or string, under the server's lock.
type procedure struct {
	parameters []string // in lower case, with the @
	run        func(r *request, args []any) (code int, err error)
}

// procedures go by their bare names in lower case.
var procedures = map[string]procedure{}

func init() {
	statements["EXEC"], statements["EXECUTE"] = parseExec, parseExec
	statements["KILL"] = parseKill
	procedures["sp_getapplock"] = procedure{[]string{"@resource", "@lockmode", "@lockowner", "@locktimeout"}, getAppLock}
	procedures["sp_releaseapplock"] = procedure{[]string{"@resource", "@lockowner"}, releaseAppLock}
	function("APPLOCK_TEST", "smallint", 4, 4, testAppLock)
	procedures["sp_cycle_errorlog"] = procedure{run: func(r *request, _ []any) (int, error) {
		if !r.server.sysadmin() {
			return 1, tsql.Errorf(15247, 16, "User does not have permission to perform this action.")
		}
		r.notice(2528, "DBCC execution completed. If DBCC printed error messages, contact your system administrator.")
		return 0, nil
	}}
}

func parseExec(c *tsql.Cursor) statement {
	c.Next()
	result := ""
	if c.Peek().Kind == tsql.Variable {
		result = strings.ToLower(c.Next().Text)
		c.Expect("=")
	}
	name := c.ObjectName()
	p, known := procedures[strings.ToLower(name.Object)]
	var given []argument
	if kind := c.Peek().Kind; kind == tsql.String || kind == tsql.Number || kind == tsql.Variable || c.At("NULL") || c.At("-") {
		c.List(func() { given = append(given, parseArgument(c)) })
	}
	answer := func(r *request, code int) error {
		if result == "" {
			return nil
		}
		return r.variables.Set(result, int64(code))
	}
	pretend := func(r *request) error { return answer(r, 0) }
	return statement{command: "EXECUTE", pretend: pretend, run: func(r *request) error {
		if !known {
			return tsql.Errorf(2812, 16, "Could not find stored procedure '%s'.", name)
		}
		args, err := p.arrange(r, name.Object, given)
		if err != nil {
			return err
		}
		code, err := p.run(r, args)
		return errors.Join(err, answer(r, code))
	}}
}

// argument is a literal or a variable: T-SQL allows no expression here.
type argument struct {
	parameter, variable string
	literal             any
}

func parseArgument(c *tsql.Cursor) (a argument) {
	if c.Peek().Kind == tsql.Variable && c.Ahead(1).Is("=") {
		a.parameter = strings.ToLower(c.Next().Text)
		c.Next()
	}
	switch kind := c.Peek().Kind; {
	case c.Accept("NULL"):
	case kind == tsql.Variable:
		a.variable = strings.ToLower(c.Next().Text)
		if c.Accept("OUTPUT") {
			a.literal, a.variable = outputVariable(a.variable), ""
		}
	case kind == tsql.String:
		a.literal = c.Next().Text
	default:
		a.literal = c.Int()
	}
	return a
}

func (p procedure) arrange(r *request, name string, given []argument) ([]any, error) {
	args := make([]any, len(p.parameters))
	for at, a := range given {
		if a.parameter != "" {
			if at = slices.Index(p.parameters, a.parameter); at < 0 {
				return nil, tsql.Errorf(8145, 16, "%s is not a parameter for procedure %s.", a.parameter, name)
			}
		}
		if at >= len(args) {
			return nil, tsql.Errorf(8144, 16, "Procedure or function %s has too many arguments specified.", name)
		}
		if args[at] = a.literal; a.variable != "" {
			variable, declared := r.variables[a.variable]
			if !declared {
				return nil, tsql.Errorf(137, 15, "Must declare the scalar variable \"%s\".", a.variable)
			}
			args[at] = variable.Value
		}
	}
	return args, nil
}

type appLock struct {
	db       *database
	resource string
}

func (r *request) appLock(name string) appLock {
	resource := []rune(name)
	return appLock{r.db, string(resource[:min(len(resource), 255)])}
}

var appLockModes = map[string]LockMode{"exclusive": Exclusive, "shared": Shared}

const badCall = -999

func getAppLock(r *request, args []any) (int, error) {
	mode := appLockModes[strings.ToLower(textArg(args, 1))]
	if args[0] == nil || mode == "" || !strings.EqualFold(textArg(args, 2), "Session") {
		return badCall, nil
	}
	// In real time: what it waits for is a client's logout, which no speed hurries.
	patience := r.lockPatience()
	if args[3] != nil {
		patience = time.Duration(intArg(args, 3)) * time.Millisecond
	}
	err := r.wait(r.appLock(textArg(args, 0)), &claim{mode: mode, lasting: true}, patience)
	if errors.Is(err, errLockTimeout) {
		return -1, nil
	}
	return 0, err
}

// releaseAppLock gives up one hold: the lock is counted.
func releaseAppLock(r *request, args []any) (int, error) {
	released := false
	if strings.EqualFold(textArg(args, 1), "Session") {
		r.server.withdraw(r.appLock(textArg(args, 0)), func(c *claim) bool {
			first := !released && c.session == r.session
			released = released || first
			return first
		})
	}
	if !released {
		return badCall, tsql.Errorf(1223, 16, "Cannot release the application lock (Database Principal: 'public', Resource: '%s') because it is not currently held.", textArg(args, 0))
	}
	return 0, nil
}

// testAppLock is 1 if the lock could be granted at once.
func testAppLock(r *request, args []any) any {
	mode := appLockModes[strings.ToLower(textArg(args, 2))]
	if textArg(args, 0) != "public" || mode == "" || !strings.EqualFold(textArg(args, 3), "Session") {
		return nil
	}
	q := r.server.locks[r.appLock(textArg(args, 1))]
	return count(q == nil || q.blocker(&claim{session: r.session, mode: mode}) == nil)
}

func parseKill(c *tsql.Cursor) statement {
	c.Expect("KILL")
	id, statusOnly := int(c.Int()), c.Accept("WITH", "STATUSONLY")
	return statement{command: "KILL", run: func(r *request) error {
		victim := r.server.sessions[id]
		switch {
		case !r.server.may("ALTER ANY CONNECTION"):
			return tsql.Errorf(6102, 14, "User does not have permission to use the KILL statement.")
		case r.transactions > 0:
			return tsql.Errorf(6115, 16, "KILL command cannot be used inside user transactions.")
		case id < 1 || id > 32767:
			return tsql.Errorf(6101, 16, "Session ID %d is not valid.", id)
		case id == r.id:
			return tsql.Errorf(6104, 16, "Cannot use KILL to kill your own process.")
		case id < firstSessionID:
			return tsql.Errorf(6107, 14, "Only user processes can be killed.")
		case victim == nil || !r.reaches(victim):
			return tsql.Errorf(6106, 16, "Process ID %d is not an active process ID.", id)
		case victim.request != nil && victim.request.rollingBack && victim.alive.Err() != nil:
			r.notice(6109, fmt.Sprintf("SPID %d: transaction rollback in progress. Estimated rollback completion: %.0f%%.", id, victim.request.percent()))
		case statusOnly:
			return tsql.Errorf(6120, 16, "Status report cannot be obtained. Rollback operation for Process ID %d is not in progress.", id)
		default:
			victim.terminate()
		}
		return nil
	}}
}
