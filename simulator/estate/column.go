package estate

// A Column is one of a table that CREATE TABLE made. The tables of an estate file have none.
type Column struct {
	Name  string
	Bytes int
	// Required is set if an INSERT must give it a value.
	Required bool
	// Scatters is set for a clustering key whose new values fall between the old ones.
	Scatters bool
}
