package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/maintd/maintd/internal/mssql"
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
	session *mssql.Session
	server  mssql.Server
}

func (f fileSystem) find(ctx context.Context, path string) (presence, error) {
	if mediumOf(path) != disk {
		return unknown, nil
	}
	for at := path; strings.Trim(parent(at), `\/`) != "" || at == path; at = parent(at) {
		var file, directory, inDirectory bool
		switch err := f.session.Row(ctx, "EXEC master.dbo.xp_fileexist "+mssql.Literal(at), &file, &directory, &inDirectory); {
		case mssql.Denied(err), errors.Is(err, sql.ErrNoRows):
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

// all reports whether each of the paths is found to be as wanted.
func (f fileSystem) all(ctx context.Context, paths []string, want presence) (bool, error) {
	for _, path := range paths {
		if found, err := f.find(ctx, path); err != nil || found != want {
			return false, err
		}
	}
	return true, nil
}

func createDirectoryCall(directory string) string {
	if strings.HasSuffix(directory, ":") {
		directory += `\`
	}
	return "master.dbo.xp_create_subdir " + mssql.Literal(directory)
}

// createDirectory looks at the outcome, not the error: a share reports one when
// two databases create the same parent at once.
func (f fileSystem) createDirectory(ctx context.Context, directory string) (err error) {
	for range 2 {
		if err = f.call(ctx, createDirectoryCall(directory)); err == nil || f.broken(ctx) {
			return err
		}
		if found, _ := f.find(ctx, directory); found == present {
			return nil
		}
	}
	return fmt.Errorf("create the directory %s: %w", directory, err)
}

// remove deletes one file, and proves that it is gone: xp_delete_file can
// return success and do nothing.
func (f fileSystem) remove(ctx context.Context, path string) error {
	calls := []string{"master.dbo.xp_delete_file 0, " + mssql.Literal(path)}
	// This one also takes a partial file that has no backup header, but expands wildcards.
	if f.server.Since(2019) && !strings.ContainsAny(path, "*?[") {
		calls = append(calls, "master.sys.xp_delete_files "+mssql.Literal(path))
	}
	refusal := errors.New("the server left it in place")
	for i := 0; ; i++ {
		switch found, err := f.find(ctx, path); {
		case err != nil, found == absent:
			return err
		case found == unknown:
			return fmt.Errorf("cannot delete %s: the server does not see its directory, or the login is not a sysadmin", path)
		case i == len(calls):
			return fmt.Errorf("cannot delete %s: %w", path, refusal)
		}
		if err := f.call(ctx, calls[i]); f.broken(ctx) {
			return errors.Join(err, context.Cause(ctx))
		} else if err != nil {
			refusal = err
		}
	}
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
