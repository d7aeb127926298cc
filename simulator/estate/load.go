package estate

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

//go:embed samples/*.json
var samples embed.FS

// Samples lists the names of the built-in estates.
func Samples() []string {
	files, _ := samples.ReadDir("samples")
	names := make([]string, len(files))
	for n, file := range files {
		names[n] = strings.TrimSuffix(file.Name(), ".json")
	}
	return names
}

// Sample returns a built-in estate.
func Sample(name string) (Estate, error) {
	text, err := samples.ReadFile("samples/" + name + ".json")
	if err != nil {
		return Estate{}, fmt.Errorf("no built-in estate %q: choose from %s", name, strings.Join(Samples(), ", "))
	}
	return Parse(text)
}

// Load reads an estate file.
func Load(path string) (Estate, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Estate{}, fmt.Errorf("read estate: %w", err)
	}
	e, err := Parse(text)
	if err != nil {
		return e, fmt.Errorf("estate %s: %w", path, err)
	}
	return e, nil
}

// Parse reads an estate from JSON, refusing unknown keys and values.
func Parse(text []byte) (Estate, error) {
	var e Estate
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&e); err != nil {
		return e, err
	}
	if decoder.More() {
		return e, errors.New("there is more after the estate's closing brace")
	}
	return e, e.Validate()
}

// problems collects what is wrong with an estate.
type problems []error

func (p *problems) require(ok bool, where, problem string) {
	if !ok {
		*p = append(*p, fmt.Errorf("%s: %s", where, problem))
	}
}

// oneOf also allows the empty string, which stands for the default.
func (p *problems) oneOf(where, key, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		p.require(false, where, fmt.Sprintf("%s is %q: use one of %s", key, value, strings.Join(allowed, ", ")))
	}
}

// Validate reports everything that no server could hold.
func (e Estate) Validate() error {
	var p problems
	s := e.Server
	p.oneOf("server", "edition", s.Edition, Enterprise, Standard, Express, AzureDatabase, AzureInstance)
	if s.Version != 0 {
		p.oneOf("server", "version", fmt.Sprint(s.Version), "2016", "2017", "2019", "2022", "2025")
	}
	p.require(s.Cores >= 0 && s.IOMBPerS >= 0 && s.MaxDOP >= 0, "server", "cores, io_mb_per_s and maxdop cannot be negative")
	for _, assumption := range s.Broken {
		p.oneOf("server", "broken_assumptions", assumption, Breakable()...)
	}
	p.platforms(s)
	groups := map[string]bool{"": true}
	for _, g := range s.Groups {
		groups[g.Name] = true
		p.oneOf("group "+g.Name, "backup_preference", g.BackupPreference, "primary", "secondary_only", "secondary", "none")
		p.require(g.Replica(s.Name) != nil, "group "+g.Name, "server.name must be one of its replicas")
		p.require(g.Primary == "" || g.Replica(g.Primary) != nil, "group "+g.Name, "primary must be one of its replicas")
	}
	seen := map[string]bool{}
	for _, d := range e.Databases {
		where, key := fmt.Sprintf("database %q", d.Name), strings.ToLower(d.Name)
		p.require(d.Name != "" && !seen[key], where, "needs a name of its own")
		p.require(groups[d.Group], where, "its availability_group is not among the server's")
		seen[key] = true
		p.database(where, &d)
	}
	for _, f := range e.Faults {
		effects := slices.DeleteFunc([]bool{f.Error != 0, f.DropConnection, f.Hang, f.Deaf, f.Vanish, f.NoEffect}, func(set bool) bool { return !set })
		p.require(len(effects) == 1, fmt.Sprintf("fault %q", f.Match), "needs exactly one of error, drop_connection, hang, deaf, vanish, no_effect")
	}
	return errors.Join(p...)
}

func (p *problems) database(where string, d *Database) {
	p.oneOf(where, "recovery", d.Recovery, Full, BulkLogged, Simple)
	p.oneOf(where, "state", d.State, Online, Restoring, Recovering, Suspect, Emergency, Offline)
	p.oneOf(where, "access", string(d.Access), string(ReadAccess), string(ConnectAccess), string(NoAccess))
	seen := make(map[[2]string]bool, len(d.Tables))
	for _, t := range d.Tables {
		where, key := where+", table "+t.FullName(), [2]string{d.Fold(t.Schema), d.Fold(t.Name)}
		p.require(t.Name != "" && !seen[key], where, "needs a name of its own")
		seen[key] = true
		p.oneOf(where, "access", string(t.Access), string(ReadAccess), string(NoAccess))
		p.require(d.Filegroup(t.LOBFilegroup) != nil, where, "lob_filegroup is not among the database's filegroups")
		for n, index := range t.Indexes {
			p.require(n == 0 || !index.HoldsRows(), where, "only its first index can be a heap or clustered")
			p.index(where+", index "+index.Name, d, &index)
		}
	}
}

func (p *problems) index(where string, d *Database, index *Index) {
	p.require(index.Kind != "" && (index.Name == "") == (index.Kind == Heap), where, "needs a kind and, unless it is a heap, a name")
	p.oneOf(where, "kind", index.Kind, Heap, Clustered, Nonclustered, XML, Spatial, ClusteredColumnstore, Columnstore, Hash)
	p.oneOf(where, "key", index.Key, Computed, Rowversion)
	p.oneOf(where, "included", index.Included, Computed, LOB)
	for _, part := range index.Parts() {
		p.require(part.Pages >= 0 && part.Fragmentation >= 0 && part.Fragmentation <= 100, where, "pages or fragmentation is out of range")
		p.require(d.Filegroup(part.Filegroup) != nil, where, "its filegroup is not among the database's filegroups")
		p.oneOf(where, "compression", part.Compression, "none", "row", "page", "columnstore", "columnstore_archive")
	}
}
