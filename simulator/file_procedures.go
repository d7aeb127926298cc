package simulator

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/catalog"
	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	extended := func(name string, since, parameters int, run func(r *request, args []any) error) {
		procedures[name] = procedure{make([]string, parameters), func(r *request, args []any) (int, error) {
			var err error
			switch {
			case r.server.spec.Edition == estate.AzureDatabase || r.server.year() < since:
				err = tsql.Errorf(2812, 16, "Could not find stored procedure '%s'.", name)
			case !r.server.sysadmin() && name != "xp_fileexist":
				err = tsql.Errorf(229, 14, "The EXECUTE permission was denied on the object '%s', database 'mssqlsystemresource', schema 'sys'.", name)
			default:
				err = run(r, args)
			}
			return count(err != nil), err
		}}
	}
	extended("xp_create_subdir", 0, 1, createSubdirectory)
	extended("xp_fileexist", 0, 2, fileExists)
	extended("xp_delete_file", 0, 5, deleteBackupFile)
	extended("xp_delete_files", 2019, 1, deleteFiles)
	extended("xp_instance_regread", 0, 3, readRegistry)
	extended("xp_regread", 0, 3, readTimeZone)
	serverProperties["instancedefaultbackuppath"] = func(s *Server) any { return when(s.year() >= 2019 && !s.azure(), s.backupDirectory()) }
}

func errExtended(name string, cause error) error {
	return tsql.Errorf(22048, 16, "%s() returned error %v", name, cause)
}

func createSubdirectory(r *request, args []any) error {
	l, err := r.server.locate(textArg(args, 0))
	if err == nil {
		err = l.makeDirectories()
	}
	if err != nil {
		return errExtended("xp_create_subdir", err)
	}
	return nil
}

// outputVariable is the argument for a variable that is passed as OUTPUT.
type outputVariable string

// fileExists answers zeros, and no error, to a login that is no sysadmin. With
// an OUTPUT variable it sets that to the first flag, and sends no row.
func fileExists(r *request, args []any) error {
	row := []any{int64(0), int64(0), int64(0)}
	if l, err := r.server.locate(textArg(args, 0)); err == nil && r.server.sysadmin() && !l.url() && !l.denied() {
		for i, holds := range []bool{l.find() != nil && !l.isDirectory(), l.isDirectory(), l.parent().isDirectory()} {
			row[i] = int64(count(holds))
		}
	}
	if name, wanted := args[1].(outputVariable); wanted {
		return r.variables.Set(string(name), row[0])
	}
	flag := catalog.MustType("tinyint")
	return r.send(catalog.Result{Rows: [][]any{row}, Columns: []catalog.Column{
		{Name: "File Exists", Type: flag}, {Name: "File is a Directory", Type: flag}, {Name: "Parent Directory Exists", Type: flag},
	}})
}

// deleteBackupFile takes one file, or a directory with an extension and a
// time. It passes over a file without a backup header in silence.
func deleteBackupFile(r *request, args []any) error {
	l, err := r.server.locate(textArg(args, 1))
	switch {
	case err != nil || l.url() || args[0] != int64(0):
		return tsql.Errorf(22049, 15, "Error executing extended stored procedure: Invalid Parameter")
	case l.denied():
		return errExtended("xp_delete_file", errAccessDenied)
	case l.find() == nil:
		return errExtended("xp_delete_file", errNoFile)
	case l.find().open:
		return errExtended("xp_delete_file", errFileInUse)
	}
	before, _ := parseTime(textArg(args, 3))
	r.server.deleteFiles(func(at location, f *file) bool {
		old := strings.EqualFold(path.Ext(f.path), "."+textArg(args, 2)) && wallClock(f.written).Before(before)
		inside := at.parent().key() == l.key() || intArg(args, 4) == 1 && at.within(l.String())
		return f.media != nil && (at.key() == l.key() || old && inside)
	})
	return nil
}

// deleteFiles deletes any kind of file, and expands * and ? in its name. A directory goes with all that it holds.
func deleteFiles(r *request, args []any) error {
	const star, question = "\uE000", "\uE001" // stand-ins that a path may hold
	l, err := r.server.locate(strings.NewReplacer("*", star, "?", question).Replace(textArg(args, 0)))
	if err == nil && l.denied() {
		err = errAccessDenied
	}
	if err != nil || l.url() {
		return errExtended("xp_delete_files", cmp.Or[error](err, errBadName))
	}
	if l.isDirectory() {
		l.removeDirectory()
		return nil
	}
	pattern := strings.NewReplacer(`\`, "/", "[", `\[`, star, "*", question, "?").Replace(l.key().path)
	r.server.deleteFiles(func(at location, _ *file) bool {
		matches, _ := path.Match(pattern, strings.ReplaceAll(at.key().path, `\`, "/"))
		return matches
	})
	return nil
}

func (s *Server) deleteFiles(chosen func(location, *file) bool) {
	s.eachFile(func(key fileKey, f *file) {
		if l, err := s.locate(f.path); err == nil && !f.open && chosen(l, f) {
			delete(s.network.files, key)
		}
	})
}

func readRegistry(r *request, args []any) error {
	key := strings.Join([]string{textArg(args, 0), textArg(args, 1), textArg(args, 2)}, `\`)
	if !strings.EqualFold(key, `HKEY_LOCAL_MACHINE\SOFTWARE\Microsoft\MSSQLServer\MSSQLServer\BackupDirectory`) {
		return tsql.Unsupported("the registry value %s", key)
	}
	return r.sendRegistryValue("BackupDirectory", r.server.backupDirectory())
}

func (r *request) sendRegistryValue(name, data string) error {
	text := catalog.MustType("nvarchar(260)")
	return r.send(catalog.Result{
		Columns: []catalog.Column{{Name: "Value", Type: text}, {Name: "Data", Type: text}},
		Rows:    [][]any{{name, data}},
	})
}

// parseTime reads the one form of date and time that means the same in every language.
func parseTime(text string) (time.Time, error) { return time.Parse("2006-01-02T15:04:05", text) }

// wallClock drops a time's zone, as the datetime type does.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
