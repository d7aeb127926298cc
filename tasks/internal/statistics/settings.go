// Package statistics decides which statistics to update and how, and updates
// them. It is all of update-stats, and the `statistics` part of reindex.
package statistics

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/option"
)

// Settings say which of a table's statistics are updated, and how.
type Settings struct {
	Scope           string         `yaml:"scope" oneof:"all index columns" help:"Which statistics: all, index or columns."`
	OnlyModified    bool           `yaml:"only_modified" help:"Leave out statistics whose column has not changed since their last update."`
	ModifiedPercent option.Percent `yaml:"modified_percent" help:"Update only once this share of the rows has changed. 0 sets no such threshold."`
	ModifiedSqrt    bool           `yaml:"modified_sqrt" help:"Update only once sqrt(1000 x rows) rows have changed. With modified_percent, either is enough."`
	Sample          Sample         `yaml:"sample" help:"How much to read: default (the server's choice), full, resample (as last time), or a percentage such as 25%."`
	SampleBySize    []SizeSample   `yaml:"sample_by_size" help:"Samples for larger tables. The entry with the highest min_rows that a table reaches replaces sample."`
	PersistedSample string         `yaml:"persisted_sample" oneof:"keep ignore set clear" help:"keep (a statistic's persisted rate wins over sample), ignore (sample wins), set (persist sample) or clear."`
	Incremental     bool           `yaml:"incremental" help:"Update incremental statistics only on the partitions that changed, at their last rate."`
}

// SizeSample is the sample for tables from a size on.
type SizeSample struct {
	MinRows int64  `yaml:"min_rows" help:"The least number of rows."`
	Sample  Sample `yaml:"sample" help:"The sample for such tables."`
}

// Defaults update every modified statistic at the rate that the server would use.
func Defaults() Settings {
	return Settings{Scope: "all", OnlyModified: true, PersistedSample: "keep", Incremental: true}
}

// Check validates the settings.
func (s *Settings) Check(p tasks.Problems) {
	p.OneOf("scope", &s.Scope, "all", "index", "columns")
	p.OneOf("persisted_sample", &s.PersistedSample, "keep", "ignore", "set", "clear")
	if !s.OnlyModified && (s.ModifiedPercent > 0 || s.ModifiedSqrt) {
		p.Addf("only_modified", "false updates every statistic, which contradicts modified_percent and modified_sqrt; "+
			"remove one or the other")
	}
	rated := s.Sample > 0
	for i, entry := range s.SampleBySize {
		p.Within("sample_by_size").Within(strconv.Itoa(i)).AtLeast("min_rows", entry.MinRows, 0)
		rated = rated || entry.Sample > 0
	}
	if s.changesPersisted() && !rated {
		p.Addf("persisted_sample", "%s needs a sample of full or a percentage", s.PersistedSample)
	}
}

func (s *Settings) changesPersisted() bool {
	return s.PersistedSample == "set" || s.PersistedSample == "clear"
}

// sampleFor picks the sample for a table of so many rows.
func (s *Settings) sampleFor(rows int64) Sample {
	best := SizeSample{Sample: s.Sample}
	for _, entry := range s.SampleBySize {
		if entry.MinRows <= rows && entry.MinRows >= best.MinRows {
			best = entry
		}
	}
	return best.Sample
}

// Sample is a percentage from 1 to 100, or one of the constants.
type Sample int

const (
	resample      Sample = -1
	serverDefault Sample = 0
	fullScan      Sample = 100
)

var sampleWords = map[string]Sample{"default": serverDefault, "full": fullScan, "resample": resample}

// UnmarshalText reads a word or a percentage.
func (s *Sample) UnmarshalText(text []byte) error {
	word := strings.ToLower(strings.TrimSpace(string(text)))
	if named, ok := sampleWords[word]; ok {
		*s = named
		return nil
	}
	percent, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(word, "%")))
	if err != nil || percent < 1 || percent > 100 {
		return fmt.Errorf("%q is not a sample; write default, full, resample, or a whole percentage from 1%% to 100%%", text)
	}
	*s = Sample(percent)
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (s Sample) MarshalText() ([]byte, error) {
	for word, named := range sampleWords {
		if s == named {
			return []byte(word), nil
		}
	}
	return fmt.Appendf(nil, "%d%%", s), nil
}
