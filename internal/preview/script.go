package preview

import (
	"slices"
	"strings"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/dispatcher/planner"
	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/sqlserver"
	"github.com/maintd/maintd/value"
)

// CheckScriptable refuses jobs that cannot share a script, before time is spent on planning them.
func CheckScriptable(jobs []config.Job) error {
	for _, job := range jobs {
		if job.Server.Name != jobs[0].Server.Name {
			return control.Usagef("a script is for one server; choose it with --server")
		}
	}
	return nil
}

// Script has the statements that change something, a batch each.
func (plans Plans) Script() (string, error) {
	if slices.ContainsFunc(plans, spansAzureDatabases) {
		return "", control.Usagef("on Azure SQL Database a script cannot change database; choose one with --databases")
	}
	var s script
	s.batch(sqlserver.SessionSettings + "\n" + sqlserver.LockTimeoutSQL(sqlserver.LockTimeout))
	for _, p := range plans {
		s.addPlan(p)
	}
	return s.text.String(), nil
}

func spansAzureDatabases(p planner.Preview) bool {
	return p.Azure && len(p.Tables) > 0 && p.Tables[0].Database != p.Tables[len(p.Tables)-1].Database
}

type script struct {
	text strings.Builder
	// database is the one of the last USE.
	database string
}

func (s *script) addPlan(p planner.Preview) {
	for _, remark := range Remarks(p) {
		s.comment(remark)
	}
	for _, table := range p.Tables {
		database := table.Database
		if table.FromMaster {
			database = "master"
		}
		for _, step := range table.Steps {
			if step.Measures {
				continue
			}
			if table.Server != "" {
				s.comment("on " + table.Server + ": " + step.Statement)
				continue
			}
			if !p.Azure {
				s.use(database)
			}
			s.comment(StepNote(step))
			s.batch(step.Statement)
		}
	}
}

func (s *script) use(database string) {
	if database != s.database {
		s.batch("USE " + sqlserver.Name(database) + ";")
		s.database = database
	}
}

// comment escapes line breaks, with which a name could end the comment.
func (s *script) comment(text string) { s.text.WriteString("-- " + value.Plain(text) + "\n") }

func (s *script) batch(sql string) { s.text.WriteString(sql + "\nGO\n") }
