package media

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// Presence is what the server can tell of a path.
type Presence int

// What the server can tell.
const (
	// Unknown means that the server sees nothing around the path either: the
	// share may be down, or the login may not look.
	Unknown Presence = iota
	Absent
	Present
)

// FileSystem is the server's, reached through its extended procedures.
type FileSystem struct {
	Session *sqlserver.Session
	// Server is needed only to remove files.
	Server sqlserver.Server
}

// Find looks at a path, and upwards from it until the server sees a directory.
func (f FileSystem) Find(ctx context.Context, path string) (Presence, error) {
	if Of(path) != Disk {
		return Unknown, nil
	}
	for at := path; strings.Trim(Parent(at), `\/`) != "" || at == path; at = Parent(at) {
		var file, directory, inDirectory bool
		err := f.Session.Row(ctx, "EXEC master.dbo.xp_fileexist "+sqlserver.Literal(at), &file, &directory, &inDirectory)
		switch {
		case sqlserver.Denied(err), errors.Is(err, sql.ErrNoRows):
			return Unknown, nil
		case err != nil:
			return Unknown, fmt.Errorf("look for %s: %w", path, err)
		case at == path && (file || directory):
			return Present, nil
		case inDirectory:
			return Absent, nil
		}
	}
	return Unknown, nil
}

// BatchSize is how many files one round trip deals with.
const BatchSize = 100

// Exist asks whether there is a file at each of the paths. One for which the server gives no answer is left out.
func (f FileSystem) Exist(ctx context.Context, paths []string) (map[string]bool, error) {
	const question = "\nEXEC master.dbo.xp_fileexist %s, @found OUTPUT; " +
		"IF @found = 1 PRINT N'%[2]d yes'; IF @found = 0 PRINT N'%[2]d no';"
	answers := map[string]bool{}
	for batch := range slices.Chunk(onDisk(paths), BatchSize) {
		text := "DECLARE @found int;"
		for i, path := range batch {
			text += fmt.Sprintf(question, sqlserver.Literal(path), i)
		}
		printed, err := f.Session.Exec(ctx, text)
		if err != nil && !sqlserver.Denied(err) {
			return nil, fmt.Errorf("look for %s: %w", batch[0], err)
		}
		for i, path := range batch {
			yes := slices.Contains(printed, fmt.Sprint(i, " yes"))
			no := slices.Contains(printed, fmt.Sprint(i, " no"))
			if yes || no {
				answers[path] = yes
			}
		}
	}
	return answers, nil
}

func onDisk(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return Of(path) != Disk })
}

// Survey holds what the server can tell of some paths.
type Survey map[string]Presence

// All reports whether each of the paths was found to be as wanted.
func (s Survey) All(paths []string, want Presence) bool {
	return !slices.ContainsFunc(paths, func(path string) bool { return s[path] != want })
}

// FindAll is Find for many files. It takes a round trip for each batch, and one
// for each directory that lacks a file, to tell absent from unknown.
func (f FileSystem) FindAll(ctx context.Context, paths []string) (Survey, error) {
	holds, err := f.Exist(ctx, paths)
	if err != nil {
		return nil, err
	}
	found := Survey{}
	missingIn := map[string]Presence{}
	for _, path := range paths {
		held, answered := holds[path]
		missing, asked := missingIn[Parent(path)]
		switch {
		case held:
			found[path] = Present
		case answered && asked:
			found[path] = missing
		default:
			found[path], err = f.Find(ctx, path)
			if err != nil {
				return nil, err
			}
			if found[path] != Present {
				missingIn[Parent(path)] = found[path]
			}
		}
	}
	return found, nil
}

// CreateDirectoryCall is what follows EXEC to make a directory.
func CreateDirectoryCall(directory string) string {
	if strings.HasSuffix(directory, ":") {
		directory += `\`
	}
	return "master.dbo.xp_create_subdir " + sqlserver.Literal(directory)
}

// CreateDirectory looks at the outcome, not the error: a share reports one when
// two databases create the same parent at once.
func (f FileSystem) CreateDirectory(ctx context.Context, directory string) (err error) {
	for range 2 {
		err = f.call(ctx, CreateDirectoryCall(directory))
		if err == nil || f.Broken(ctx) {
			return err
		}
		found, unseen := f.Find(ctx, directory)
		if found == Present || f.Broken(ctx) {
			return unseen
		}
	}
	return fmt.Errorf("create the directory %s: %w", directory, err)
}

func deleteCall(path string) string { return "master.dbo.xp_delete_file 0, " + sqlserver.Literal(path) }

// MaxRemovalFailures lets a removal pass a few locked files, but not grind through a dead share.
const MaxRemovalFailures = 10

// Remove deletes files, and then looks for them: xp_delete_file can return
// success and do nothing. failures says why the first few that are left are.
func (f FileSystem) Remove(ctx context.Context, paths []string) (after Survey, failures []error) {
	after, err := f.deleteTogether(ctx, paths)
	if err != nil {
		return nil, []error{err}
	}
	for _, path := range paths {
		if len(failures) == MaxRemovalFailures || f.Broken(ctx) {
			break
		}
		refusal := errors.New("the server does not see its directory, or the login is not a sysadmin")
		if after[path] == Present {
			after[path], refusal = f.deleteAlone(ctx, path)
		}
		if after[path] != Absent {
			failures = append(failures, fmt.Errorf("cannot delete %s: %w", path, refusal))
		}
	}
	return after, failures
}

// deleteTogether takes a few round trips, and does not tell why a file is left.
func (f FileSystem) deleteTogether(ctx context.Context, paths []string) (Survey, error) {
	before, err := f.FindAll(ctx, paths)
	if err != nil {
		return nil, err
	}
	var calls []string
	for _, path := range paths {
		if before[path] == Present {
			calls = append(calls, "EXEC "+deleteCall(path)+";")
		}
	}
	for batch := range slices.Chunk(calls, BatchSize) {
		_, err := f.Session.Exec(ctx, strings.Join(batch, "\n"))
		if f.Broken(ctx) {
			return nil, errors.Join(err, context.Cause(ctx))
		}
	}
	return f.FindAll(ctx, paths)
}

// deleteAlone tries a file once more. The error is the reason, if it is not absent then.
func (f FileSystem) deleteAlone(ctx context.Context, path string) (Presence, error) {
	procedure := deleteCall(path)
	// This one also takes a partial file that has no backup header, but expands wildcards.
	if f.Server.Since(2019) && !strings.ContainsAny(path, "*?[") {
		procedure = "master.sys.xp_delete_files " + sqlserver.Literal(path)
	}
	refusal := f.call(ctx, procedure)
	if f.Broken(ctx) {
		return Unknown, cmp.Or(refusal, context.Cause(ctx), sqlserver.ErrLost)
	}
	found, err := f.Find(ctx, path)
	return found, cmp.Or(err, refusal, errors.New("the server left it in place"))
}

func (f FileSystem) call(ctx context.Context, procedure string) error {
	code, err := f.Session.Call(ctx, procedure)
	if err == nil && code != 0 {
		return fmt.Errorf("the server returned %d", code)
	}
	return err
}

// Broken reports that the session can be used no further.
func (f FileSystem) Broken(ctx context.Context) bool { return f.Session.Lost() || ctx.Err() != nil }
