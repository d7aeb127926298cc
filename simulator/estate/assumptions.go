package estate

// The assumptions that a server can be told to break, by their names in docs/unconfirmed.md.
const (
	// SessionIDReuse has a batch stall after each IF, while session ids change hands.
	SessionIDReuse = "session-id-reuse"
	// TempdbStart has tempdb keep its date and its GUID from one start to the next.
	TempdbStart = "tempdb-start"
	// BaseRestorable has a virtual machine's snapshot follow each BACKUP DATABASE.
	BaseRestorable = "base-restorable"
	// ChangeTraces has an UPDATE move no counter.
	ChangeTraces = "change-traces"
	// ReplicaTimeZone has the log written by a clock that is an hour behind the server's.
	ReplicaTimeZone = "replica-time-zone"
	// DBCCLocks has every check lock its tables.
	DBCCLocks = "dbcc-locks"
)

// Breakable lists them.
func Breakable() []string {
	return []string{SessionIDReuse, TempdbStart, BaseRestorable, ChangeTraces, ReplicaTimeZone, DBCCLocks}
}
