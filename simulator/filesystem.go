package simulator

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/maintd/maintd/simulator/tsql"
)

// Network is what simulators can have in common: the files on shares and at
// URLs, and the log of each database in an availability group. The zero value is ready.
type Network struct {
	// mu is the lock of each of its servers.
	mu    sync.Mutex
	files map[fileKey]*file
	logs  map[[2]string]*transactionLog
}

// fileKey tells files apart. The server is nil for one that all can reach.
type fileKey struct {
	server *Server
	path   string
}

// file is a directory or a file of the pretend file system.
type file struct {
	path      string
	directory bool
	bytes     int64
	written   time.Time
	// media is nil unless it has a backup header; family is its stripe, from 1.
	media  *mediaSet
	family int
	sets   []*backupSet
	// unfinished is a backup that stopped after its header was written.
	unfinished *backupSet

	open, damaged bool
	overwrites    int
}

// osError is how a server quotes the operating system.
type osError string

func (e osError) Error() string { return string(e) }

const (
	errNoFile       osError = "2(The system cannot find the file specified.)"
	errNoPath       osError = "3(The system cannot find the path specified.)"
	errAccessDenied osError = "5(Access is denied.)"
	errFileInUse    osError = "32(The process cannot access the file because it is being used by another process.)"
	errFileExists   osError = "50(The request is not supported.)"
	errDiskFull     osError = "112(There is not enough space on the disk.)"
	errBadName      osError = "123(The filename, directory name, or volume label syntax is incorrect.)"
	errIsNoFolder   osError = "183(Cannot create a file when that file already exists.)"
)

// location is a path taken apart, as the server's platform reads it.
type location struct {
	server    *Server
	root      string // a drive, a share, "" for Linux's, or a URL's scheme and host
	names     []string
	separator string
}

var (
	urlRoot     = regexp.MustCompile(`^(?i)(https|s3)://[^/]+`)
	windowsRoot = regexp.MustCompile(`^([A-Za-z]:|\\\\[^\\]+\\[^\\]+)(\\|$)`)
)

func (s *Server) backupDirectory() string {
	if s.spec.Linux {
		return "/var/opt/mssql/backup"
	}
	return `D:\Backup`
}

// locate reads an absolute path.
func (s *Server) locate(path string) (location, error) {
	l := location{server: s, separator: "/"}
	if l.root = urlRoot.FindString(path); l.root != "" {
		l.names = strings.Split(strings.TrimPrefix(path[len(l.root):], "/"), "/")
		return l, nil
	}
	if !s.spec.Linux {
		l.separator, path = `\`, strings.ReplaceAll(path, "/", `\`)
		l.root = strings.TrimSuffix(windowsRoot.FindString(path), `\`)
	}
	if s.spec.Linux && !strings.HasPrefix(path, "/") || !s.spec.Linux && l.root == "" {
		return l, errNoPath
	}
	for _, name := range strings.FieldsFunc(path[len(l.root):], func(r rune) bool { return r == '/' || r == '\\' }) {
		switch {
		case name == ".":
		case name == "..":
			l = l.parent()
		case s.spec.Linux:
			l.names = append(l.names, name)
		case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>:"|?*`, r) }):
			return l, errBadName
		default: // Windows drops what trails a name
			l.names = append(l.names, strings.TrimRight(name, ". "))
		}
	}
	return l, nil
}

func (l location) url() bool { return urlRoot.MatchString(l.root) }

func (l location) parent() location {
	l.names = slices.Clip(l.names[:max(len(l.names)-1, 0)])
	return l
}

func (l location) String() string { return l.root + l.separator + strings.Join(l.names, l.separator) }

func (l location) key() fileKey {
	key := fileKey{path: l.String()}
	if l.separator == `\` {
		key.path = strings.ToLower(key.path)
	}
	if !l.url() && !strings.HasPrefix(l.root, `\\`) {
		key.server = l.server
	}
	return key
}

// within reports whether it is a directory given as text, or lies below it.
func (l location) within(directory string) bool {
	above, err := l.server.locate(directory)
	return err == nil && strings.HasPrefix(l.key().path+l.separator, strings.TrimSuffix(above.key().path, l.separator)+l.separator)
}

// find returns nil if nothing is there. Roots and the default backup directory always exist.
func (l location) find() *file {
	if standard, _ := l.server.locate(l.server.backupDirectory()); !l.url() && (len(l.names) == 0 || standard.within(l.String())) {
		return &file{path: l.String(), directory: true}
	}
	return l.server.network.files[l.key()]
}

func (l location) isDirectory() bool {
	f := l.find()
	return f != nil && f.directory
}

func (l location) denied() bool { return slices.ContainsFunc(l.server.spec.DeniedPaths, l.within) }

func (l location) put(f *file) *file {
	if l.server.network.files == nil {
		l.server.network.files = map[fileKey]*file{}
	}
	f.path, f.written, l.server.network.files[l.key()] = l.String(), l.server.now(), f
	return f
}

func (l location) makeDirectories() error {
	switch {
	case l.isDirectory():
		return nil
	case l.url():
		return errBadName
	case l.denied():
		return errAccessDenied
	case l.find() != nil:
		return errIsNoFolder
	}
	err := l.parent().makeDirectories()
	if err == nil {
		l.put(&file{directory: true})
	}
	return err
}

// removeDirectory leaves everything in place if a file below it is open.
func (l location) removeDirectory() {
	var inside []fileKey
	for key, f := range l.server.network.files {
		at, err := l.server.locate(f.path)
		if err != nil || at.key() != key || !at.within(l.String()) {
			continue
		}
		if f.open {
			return
		}
		inside = append(inside, key)
	}
	for _, key := range inside {
		delete(l.server.network.files, key)
	}
}

// eachFile visits the files that the server can reach.
func (s *Server) eachFile(visit func(fileKey, *file)) {
	for key, f := range s.network.files {
		if !f.directory && (key.server == nil || key.server == s) {
			visit(key, f)
		}
	}
}

// diskRoom is how many more bytes of backup fit on disks and shares.
func (s *Server) diskRoom() int64 {
	if s.spec.BackupDiskMB == 0 {
		return 1 << 62
	}
	room := s.spec.BackupDiskMB << 20
	s.eachFile(func(key fileKey, f *file) {
		if !urlRoot.MatchString(key.path) {
			room -= f.bytes
		}
	})
	return max(room, 0)
}

func errOpenDevice(path string, cause error) error {
	return tsql.Errorf(3201, 16, "Cannot open backup device '%s'. Operating system error %v.", path, cause)
}

// File describes a file of the pretend file system.
type File struct {
	Path  string
	Bytes int64
	// Backups counts the whole backups in it: 0 for a partial file, and above 1 if it was appended to.
	Backups int
	// Overwrites counts the backups that replaced what it held.
	Overwrites int
}

// Files lists the files that the server can reach, by path.
func (s *Server) Files() (all []File) {
	s.locked(func() {
		s.eachFile(func(_ fileKey, f *file) { all = append(all, File{f.path, f.bytes, len(f.sets), f.overwrites}) })
	})
	slices.SortFunc(all, func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
	return all
}

// AddFile puts a file that is no backup at a path, and makes its directories.
func (s *Server) AddFile(path string) {
	s.locked(func() {
		l, err := s.locate(path)
		if err == nil {
			err = l.parent().makeDirectories()
		}
		if err != nil {
			panic(fmt.Sprintf("simulator: cannot make %q: %v", path, err))
		}
		l.put(&file{bytes: 1})
	})
}

// RemoveFile deletes a file behind the server's back.
func (s *Server) RemoveFile(path string) {
	s.locked(func() { delete(s.network.files, s.mustFile(path).key()) })
}

// DamageFile makes a backup file fail when it is verified or restored.
func (s *Server) DamageFile(path string) { s.locked(func() { s.mustFile(path).find().damaged = true }) }

func (s *Server) mustFile(path string) location {
	if l, err := s.locate(path); err == nil && l.find() != nil {
		return l
	}
	panic(fmt.Sprintf("simulator: no file %q", path))
}
