package simulator

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/simulator/estate"
	"github.com/maintd/maintd/simulator/machine"
	"github.com/maintd/maintd/simulator/tsql"
)

func init() {
	statements["DBCC"] = parseDBCC
	databaseProperties["lastgoodcheckdbtime"] = func(s *Server, db *database) any {
		if db.log.lastGoodCheck.IsZero() {
			return when(s.since(5026, 3030), time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC))
		}
		return when(s.since(5026, 3030), db.log.lastGoodCheck)
	}
}

// dbccOptions lists what each check takes after WITH, beside ESTIMATEONLY.
var dbccOptions = map[string]string{
	"CHECKDB":        "NO_INFOMSGS ALL_ERRORMSGS TABLOCK PHYSICAL_ONLY MAXDOP DATA_PURITY EXTENDED_LOGICAL_CHECKS",
	"CHECKTABLE":     "NO_INFOMSGS ALL_ERRORMSGS TABLOCK PHYSICAL_ONLY MAXDOP DATA_PURITY EXTENDED_LOGICAL_CHECKS",
	"CHECKFILEGROUP": "NO_INFOMSGS ALL_ERRORMSGS TABLOCK PHYSICAL_ONLY MAXDOP",
	"CHECKALLOC":     "NO_INFOMSGS ALL_ERRORMSGS TABLOCK",
	"CHECKCATALOG":   "NO_INFOMSGS",
}

type integrityCheck struct {
	command string
	// subject is a database, a table or a filegroup. Empty is the current database, or PRIMARY.
	subject string
	noIndex bool
	with    map[string]bool
	maxDOP  int
}

func parseDBCC(c *tsql.Cursor) statement {
	c.Expect("DBCC")
	k := &integrityCheck{command: strings.ToUpper(c.Take(tsql.Word))}
	allowed, known := dbccOptions[k.command]
	if !known {
		c.Fail(tsql.Unsupported("DBCC %s", k.command))
	}
	if c.Accept("(") {
		k.parseArguments(c)
		c.Expect(")")
	} else if k.command == "CHECKTABLE" {
		c.Fail(errParameterCount)
	}
	if c.Accept("WITH") {
		k.with = c.Options("DBCC", func(name string) bool {
			switch {
			case name == "ESTIMATEONLY", name == "TABLERESULTS":
				c.Fail(tsql.Unsupported("DBCC WITH %s", name))
			case !slices.Contains(strings.Fields(allowed), name):
				c.Fail(tsql.Errorf(2532, 16, "One or more WITH options specified are not valid for this command."))
			case name == "MAXDOP":
				c.Expect("=")
				if k.maxDOP = int(c.Int()); k.maxDOP < 0 {
					c.Unexpected()
				}
			}
			return true
		})
	}
	for _, logical := range []string{"DATA_PURITY", "EXTENDED_LOGICAL_CHECKS"} {
		if k.with[logical] && k.with["PHYSICAL_ONLY"] {
			c.Fail(tsql.Errorf(2559, 16, "The 'PHYSICAL_ONLY' and '%s' options are not allowed on the same statement.", logical))
		}
	}
	return statement{kind: DBCC, command: "DBCC", run: k.run}
}

var errParameterCount = tsql.Errorf(2583, 16, "An incorrect number of parameters was given to the DBCC statement.")

func (k *integrityCheck) parseArguments(c *tsql.Cursor) {
	switch {
	case c.Peek().Kind == tsql.String:
		k.subject = c.Next().Text
	case k.command != "CHECKTABLE" && c.Peek().Kind == tsql.Number:
		if c.Int() != 0 {
			c.Fail(tsql.Unsupported("DBCC with an id in place of a name"))
		}
	default:
		k.subject = c.Name()
	}
	switch {
	case !c.Accept(","):
	case k.command == "CHECKCATALOG":
		c.Fail(errParameterCount)
	case c.Accept("NOINDEX"):
		k.noIndex = true
	default:
		c.Fail(tsql.Unsupported("a repair or a single index in DBCC"))
	}
}

func (k *integrityCheck) run(r *request) error {
	db, tables, err := k.enter(r)
	if all := tsql.All(err); len(all) == 1 && all[0].Severity <= 10 && k.quiet() {
		return nil // a fault that is mere information
	} else if err != nil {
		return err
	}
	locking := k.with["TABLOCK"] || db.Name == "tempdb" || r.server.spec.NoSparseFiles || r.server.breaks(estate.DBCCLocks)
	k.inform(r, 2536, "DBCC results for '%s'.", db.Name)
	switch {
	case db.Name == "tempdb" && k.command == "CHECKCATALOG":
		k.inform(r, 5230, "The check statement was aborted. DBCC CHECKCATALOG cannot be run on TEMPDB.")
	case db.Name == "tempdb" && k.command == "CHECKALLOC":
		k.inform(r, 5253, "The check statement was aborted. DBCC CHECKALLOC cannot be run on TEMPDB.")
	case k.command == "CHECKALLOC":
		k.listAllocation(r, db)
	case locking && k.command == "CHECKDB":
		k.inform(r, 5232, "DBCC CHECKDB will not check SQL Server catalog or Service Broker consistency "+
			"because a database snapshot could not be created or because WITH TABLOCK was specified.")
	case k.command == "CHECKDB":
		k.inform(r, 8997, "Service Broker Msg 9675, State 1: Message Types analyzed: 14.")
	}
	if err := k.scan(r, db, tables, locking); err != nil {
		return err
	}
	if k.command == "CHECKDB" && r.server.writable(db) == nil {
		db.log.lastGoodCheck = r.server.now()
	}
	k.inform(r, 2528, "DBCC execution completed. If DBCC printed error messages, contact your system administrator.")
	return nil
}

// quiet reports whether information is left out. PHYSICAL_ONLY implies NO_INFOMSGS.
func (k *integrityCheck) quiet() bool { return k.with["NO_INFOMSGS"] || k.with["PHYSICAL_ONLY"] }

func (k *integrityCheck) inform(r *request, number int, format string, args ...any) {
	if !k.quiet() {
		r.conn.Message(number, 0, fmt.Sprintf(format, args...), r.server.name())
	}
}

// listAllocation is what CHECKALLOC says of a sound database.
func (k *integrityCheck) listAllocation(r *request, db *database) {
	const unit = "partition ID 1, alloc unit ID 1 (type In-row data)"
	for _, t := range db.tables {
		k.inform(r, 7922, "%s", strings.Repeat("*", 63))
		k.inform(r, 7923, "Table %s                Object ID %d.", t.Name, t.id)
		k.inform(r, 7924, "Index ID 1, %s. FirstIAM (1:98). Root (1:94). Dpages 7.", unit)
		k.inform(r, 7925, "Index ID 1, %s. 9 pages used in 1 dedicated extents.", unit)
		k.inform(r, 7927, "Total number of extents is 1.")
	}
	k.inform(r, 7920, "Processed %d entries in system catalog for database ID %d.", len(db.tables), db.id)
	k.inform(r, 2538, "File 1. The number of extents = 44, used pages = 300, and reserved pages = 345.")
	k.inform(r, 8915, "           File 1 (number of mixed extents = 29, mixed pages = 225).")
	for _, t := range db.tables {
		k.inform(r, 8916, "    Object ID %d, index ID 1, %s, data extents 1, pages 9, mixed extent pages 8.", t.id, unit)
	}
	k.inform(r, 2539, "The total number of extents = 44, used pages = 300, and reserved pages = 345 in this database.")
	k.inform(r, 8918, "       (number of mixed extents = 29, mixed pages = 225) in this database.")
}

// enter finds the database and the tables whose pages are to be read.
func (k *integrityCheck) enter(r *request) (*database, []*table, error) {
	if k.command == "CHECKTABLE" {
		return k.enterTable(r)
	}
	name := k.subject
	if k.command == "CHECKFILEGROUP" {
		name = ""
	}
	db, err := r.open(name)
	switch all := tsql.All(err); {
	case len(all) > 0 && all[0].Number == 911:
		return nil, nil, tsql.Errorf(2520, 16, "Could not find database '%s'. The database either does not exist, or was dropped before a statement tried to use it.", name)
	case err != nil && (all[0].Number != 976 || k.command == "CHECKCATALOG" || !r.server.enterprise()): // Enterprise can snapshot any secondary
		return nil, nil, err
	}
	if err := r.enter(db.Name, nil); err != nil {
		return nil, nil, err
	}
	switch {
	case db.Access != "":
		return nil, nil, tsql.Errorf(7983, 14, "User '%s' does not have permission to run DBCC %s for database '%s'.", User, strings.ToLower(k.command), db.Name)
	case k.command == "CHECKDB":
		return db, slices.Clone(db.tables), nil
	case k.command != "CHECKFILEGROUP":
		return db, nil, nil
	}
	group := k.subject
	if strings.EqualFold(group, "PRIMARY") {
		group = ""
	}
	if db.Filegroup(group) == nil {
		return nil, nil, tsql.Errorf(3027, 16, "The filegroup \"%s\" is not part of database \"%s\".", group, db.Name)
	} else if db.Filegroup(group).Offline {
		return nil, nil, tsql.Errorf(2529, 16, "Filegroup %s is offline.", group)
	}
	return db, slices.DeleteFunc(slices.Clone(db.tables), func(t *table) bool {
		return !slices.ContainsFunc(t.Base().Parts(), func(part *estate.Storage) bool { return part.Filegroup == group })
	}), nil
}

func (k *integrityCheck) enterTable(r *request) (*database, []*table, error) {
	name, _ := tsql.ParseObjectName(k.subject)
	db, t, err := r.enterTable(name)
	switch {
	case err != nil:
	case !t.visible():
		err = tsql.Errorf(2501, 16, "Cannot find a table or object with the name \"%s\". Check the system catalog.", k.subject)
	case !t.alterable():
		err = tsql.Errorf(2557, 14, "User '%s' does not have permission to run DBCC checktable for object '%s'.", User, t.FullName())
	case t.External:
		err = tsql.Errorf(5239, 16, "Unable to process object ID %d (object '%s') because this DBCC command does not support objects of this type.", t.id, t.Name)
	case t.MemoryOptimized:
		err = tsql.Errorf(5296, 16, "%s", skipped(t, memoryOptimized))
	case t.Base().Disabled:
		err = tsql.Errorf(2530, 16, "The index \"%s\" on table \"%s\" is disabled.", t.Base().Name, t.Name)
	case t.offlineFilegroup() != "":
		err = tsql.Errorf(2527, 16, "Unable to process index %s of table %s because filegroup %s is offline.", t.Base().Name, t.Name, t.offlineFilegroup())
	}
	return db, []*table{t}, err
}

const memoryOptimized = "The operation is not supported with memory optimized tables."

func skipped(t *table, reason string) string {
	return fmt.Sprintf("Object ID %d (object '%s'): %s This object has been skipped and will not be processed.", t.id, t.Name, reason)
}

func (t *table) offlineFilegroup() string {
	for _, part := range t.Base().Parts() {
		if t.db.Filegroup(part.Filegroup).Offline {
			return part.Filegroup
		}
	}
	return ""
}

// scan reads the tables, and sends each one's errors when it reaches them.
func (k *integrityCheck) scan(r *request, db *database, tables []*table, locking bool) error {
	var errs []error
	var pages int64
	var found, misallocated int
	if k.misreadsContainedMaster(r.server, db) {
		const text = "Page (1:10) in database ID %d is allocated in the SGAM (1:3) and PFS (1:1), but was not allocated in any IAM. " +
			"PFS flags 'MIXED_EXT ALLOCATED   0_PCT_FULL'."
		errs, misallocated = append(errs, r.raise(tsql.Errorf(8906, 16, text, db.id))), 1
		r.notice(8988, k.command+" found 1 allocation errors and 0 consistency errors not associated with any single object.")
	}
	for _, t := range tables {
		if t.MemoryOptimized {
			k.inform(r, 5296, "%s", skipped(t, memoryOptimized))
		}
		if t.MemoryOptimized || t.External || t.Base().Disabled || t.offlineFilegroup() != "" {
			continue
		}
		if locking || db.Filegroup(t.Base().Filegroup).ReadOnly {
			switch err := lockToCheck(r, t); {
			case errors.Is(err, errCheckDeadlock):
				k.inform(r, 5231, "%s", skipped(t, "A deadlock occurred while trying to lock this object for checking."))
				continue
			case errors.Is(err, errLockTimeout):
				const timedOut = "DBCC could not obtain a lock on this object because the lock request timeout period was exceeded."
				errs = append(errs, r.raise(tsql.Errorf(5245, 16, "%s", skipped(t, timedOut))))
				continue
			case err != nil:
				return errors.Join(append(errs, err)...)
			}
		}
		k.inform(r, 2536, "DBCC results for '%s'.", t.Name)
		k.inform(r, 2593, "There are %d rows in %d pages for object \"%s\".", t.Rows, t.Base().TotalPages(), t.Name)
		pages += k.pages(t)
		if damage := k.damage(t); len(damage) > 0 {
			if err := k.read(r, db, pages); err != nil {
				return errors.Join(append(errs, err)...)
			}
			for _, e := range damage {
				errs = append(errs, r.raise(e))
			}
			pages, found = 0, found+len(damage)
			r.notice(8990, fmt.Sprintf("%s found 0 allocation errors and %d consistency errors in table '%s' (object ID %d).", k.command, len(damage), t.Name, t.id))
		}
	}
	err := k.read(r, db, pages)
	if err == nil && !locking {
		err = r.server.checkSnapshot(db)
	}
	if err == nil && (found+misallocated > 0 || !k.quiet()) && k.command != "CHECKTABLE" && k.command != "CHECKCATALOG" {
		const text = "%s found %d allocation errors and %d consistency errors in database '%s'."
		r.notice(8989, fmt.Sprintf(text, k.command, misallocated, found, db.Name))
	}
	return errors.Join(append(errs, err)...)
}

// misreadsContainedMaster reports a check of the allocation in a contained group's master. Under
// that name, DBCC does not expect the page in which a master database keeps its configuration.
func (k *integrityCheck) misreadsContainedMaster(s *Server, db *database) bool {
	return s.year() >= 2022 && db.Group != "" && db.Name == db.Group+"_master" && (k.command == "CHECKDB" || k.command == "CHECKALLOC")
}

// checkSnapshot fails if the check's snapshot has outgrown the data volume.
func (s *Server) checkSnapshot(db *database) error {
	file := s.files(db)[0]
	if db.SnapshotMB == 0 || float64(db.SnapshotMB) <= file.volumeFreeMB() {
		return nil
	}
	return errors.Join(
		tsql.Errorf(5269, 16, "Check terminated. The transient database snapshot for database '%s' (database ID %d) "+
			"has been marked suspect due to an IO operation failure. Refer to the SQL Server error log for details.", db.Name, db.id),
		tsql.Errorf(823, 24, "The operating system returned error 112(There is not enough space on the disk.) to SQL Server "+
			"during a write at offset 0x000005bd3dc000 in file '%s_MSSQL_DBCC%d'.", file.physicalName(), db.id))
}

var errCheckDeadlock = errors.New("the check is a deadlock's victim")

// lockToCheck takes a table's lock. Only a session that waits can be a deadlock's victim.
func lockToCheck(r *request, t *table) error {
	switch {
	case !t.DeadlocksChecks:
		return r.lock(t, Shared)
	case r.lockTimeout == 0:
		return errLockTimeout
	}
	return errCheckDeadlock
}

func (k *integrityCheck) pages(t *table) (pages int64) {
	for _, index := range t.Indexes {
		if !index.Disabled && (index.HoldsRows() || !k.noIndex) {
			pages += index.TotalPages()
		}
	}
	return pages
}

func (k *integrityCheck) read(r *request, db *database, pages int64) error {
	s := r.server
	work := machine.Work{MB: machine.Megabytes(pages), Rate: s.options.Rates.Check, Traffic: 1}
	if k.with["PHYSICAL_ONLY"] {
		work.Rate = s.options.Rates.PhysicalCheck
	}
	if s.enterprise() {
		work.MaxDOP = s.maxDOP(db, k.maxDOP)
	}
	_, err := r.work(true, work)
	return err
}

// damage lists what a check with these options finds in a table.
func (k *integrityCheck) damage(t *table) (all []*tsql.Error) {
	if t.Corrupt {
		where := fmt.Sprintf("Object ID %d, index ID %d, partition ID 1, alloc unit ID 1 (type In-row data)", t.id, t.Base().ID)
		all = append(all,
			tsql.Errorf(8928, 16, "%s: Page (1:%d) could not be processed. See other errors for details.", where, t.id),
			tsql.Errorf(8939, 16, "Table error: %s, page (1:%d). Test (IS_OFF (BUF_IOERR, pBUF->bstat)) failed.", where, t.id))
	}
	if t.Inconsistent && !k.noIndex && !k.with["PHYSICAL_ONLY"] {
		all = append(all, tsql.Errorf(8951, 16, "Table error: table '%s' (ID %d). Data row does not have a matching index row in a nonclustered index.", t.Name, t.id))
	}
	return all
}
