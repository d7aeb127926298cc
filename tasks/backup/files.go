package backup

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

// presence is what the server can tell of a path.
type presence int

const (
	// unknown means that the server sees nothing around the path either: the
	// share may be down, or the login may not look.
	unknown presence = iota
	absent
	present
)

// fileSystem is the server's, reached through its extended procedures.
type fileSystem struct {
	session *sqlserver.Session
	server  sqlserver.Server
}

// find looks at a path, and upwards from it until the server sees a directory.
func (f fileSystem) find(ctx context.Context, path string) (presence, error) {
	if mediumOf(path) != disk {
		return unknown, nil
	}
	for at := path; strings.Trim(parent(at), `\/`) != "" || at == path; at = parent(at) {
		var file, directory, inDirectory bool
		switch err := f.session.Row(ctx, "EXEC master.dbo.xp_fileexist "+sqlserver.Literal(at), &file, &directory, &inDirectory); {
		case sqlserver.Denied(err), errors.Is(err, sql.ErrNoRows):
			return unknown, nil
		case err != nil:
			return unknown, fmt.Errorf("look for %s: %w", path, err)
		case at == path && (file || directory):
			return present, nil
		case inDirectory:
			return absent, nil
		}
	}
	return unknown, nil
}

// batchSize is how many files one round trip deals with.
const batchSize = 100

// holdFiles asks whether there is a file at each of the paths. One for which the server gives no answer is left out.
func (f fileSystem) holdFiles(ctx context.Context, paths []string) (map[string]bool, error) {
	const question = "\nEXEC master.dbo.xp_fileexist %s, @found OUTPUT; IF @found = 1 PRINT N'%[2]d yes'; IF @found = 0 PRINT N'%[2]d no';"
	answers := map[string]bool{}
	for batch := range slices.Chunk(onDisk(paths), batchSize) {
		text := "DECLARE @found int;"
		for i, path := range batch {
			text += fmt.Sprintf(question, sqlserver.Literal(path), i)
		}
		printed, err := f.session.Exec(ctx, text)
		if err != nil && !sqlserver.Denied(err) {
			return nil, fmt.Errorf("look for %s: %w", batch[0], err)
		}
		for i, path := range batch {
			yes, no := slices.Contains(printed, fmt.Sprint(i, " yes")), slices.Contains(printed, fmt.Sprint(i, " no"))
			if yes || no {
				answers[path] = yes
			}
		}
	}
	return answers, nil
}

func onDisk(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return mediumOf(path) != disk })
}

// survey holds what the server can tell of some paths.
type survey map[string]presence

// all reports whether each of the paths was found to be as wanted.
func (s survey) all(paths []string, want presence) bool {
	return !slices.ContainsFunc(paths, func(path string) bool { return s[path] != want })
}

// findAll is find for many files. It takes a round trip for each batch, and one
// for each directory that lacks a file, to tell absent from unknown.
func (f fileSystem) findAll(ctx context.Context, paths []string) (survey, error) {
	holds, err := f.holdFiles(ctx, paths)
	if err != nil {
		return nil, err
	}
	found, missingIn := survey{}, map[string]presence{}
	for _, path := range paths {
		held, answered := holds[path]
		missing, asked := missingIn[parent(path)]
		switch {
		case held:
			found[path] = present
		case answered && asked:
			found[path] = missing
		default:
			if found[path], err = f.find(ctx, path); err != nil {
				return nil, err
			}
			if found[path] != present {
				missingIn[parent(path)] = found[path]
			}
		}
	}
	return found, nil
}

func createDirectoryCall(directory string) string {
	if strings.HasSuffix(directory, ":") {
		directory += `\`
	}
	return "master.dbo.xp_create_subdir " + sqlserver.Literal(directory)
}

// createDirectory looks at the outcome, not the error: a share reports one when
// two databases create the same parent at once.
func (f fileSystem) createDirectory(ctx context.Context, directory string) (err error) {
	for range 2 {
		if err = f.call(ctx, createDirectoryCall(directory)); err == nil || f.broken(ctx) {
			return err
		}
		found, unseen := f.find(ctx, directory)
		if found == present || f.broken(ctx) {
			return unseen
		}
	}
	return fmt.Errorf("create the directory %s: %w", directory, err)
}

func deleteCall(path string) string { return "master.dbo.xp_delete_file 0, " + sqlserver.Literal(path) }

// maxRemovalFailures lets a removal pass a few locked files, but not grind through a dead share.
const maxRemovalFailures = 10

// remove deletes files, and then looks for them: xp_delete_file can return
// success and do nothing. failures says why the first few that are left are.
func (f fileSystem) remove(ctx context.Context, paths []string) (after survey, failures []error) {
	after, err := f.deleteTogether(ctx, paths)
	if err != nil {
		return nil, []error{err}
	}
	for _, path := range paths {
		if len(failures) == maxRemovalFailures || f.broken(ctx) {
			break
		}
		refusal := errors.New("the server does not see its directory, or the login is not a sysadmin")
		if after[path] == present {
			after[path], refusal = f.deleteAlone(ctx, path)
		}
		if after[path] != absent {
			failures = append(failures, fmt.Errorf("cannot delete %s: %w", path, refusal))
		}
	}
	return after, failures
}

// deleteTogether takes a few round trips, and does not tell why a file is left.
func (f fileSystem) deleteTogether(ctx context.Context, paths []string) (survey, error) {
	before, err := f.findAll(ctx, paths)
	if err != nil {
		return nil, err
	}
	var calls []string
	for _, path := range paths {
		if before[path] == present {
			calls = append(calls, "EXEC "+deleteCall(path)+";")
		}
	}
	for batch := range slices.Chunk(calls, batchSize) {
		_, err := f.session.Exec(ctx, strings.Join(batch, "\n"))
		if f.broken(ctx) {
			return nil, errors.Join(err, context.Cause(ctx))
		}
	}
	return f.findAll(ctx, paths)
}

// deleteAlone tries a file once more. The error is the reason, if it is not absent then.
func (f fileSystem) deleteAlone(ctx context.Context, path string) (presence, error) {
	procedure := deleteCall(path)
	// This one also takes a partial file that has no backup header, but expands wildcards.
	if f.server.Since(2019) && !strings.ContainsAny(path, "*?[") {
		procedure = "master.sys.xp_delete_files " + sqlserver.Literal(path)
	}
	refusal := f.call(ctx, procedure)
	if f.broken(ctx) {
		return unknown, cmp.Or(refusal, context.Cause(ctx), sqlserver.ErrLost)
	}
	found, err := f.find(ctx, path)
	return found, cmp.Or(err, refusal, errors.New("the server left it in place"))
}

func (f fileSystem) call(ctx context.Context, procedure string) error {
	code, err := f.session.Call(ctx, procedure)
	if err == nil && code != 0 {
		return fmt.Errorf("the server returned %d", code)
	}
	return err
}

// broken reports that the session can be used no further.
func (f fileSystem) broken(ctx context.Context) bool { return f.session.Lost() || ctx.Err() != nil }
