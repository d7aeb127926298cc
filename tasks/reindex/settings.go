package reindex

import (
	"slices"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/tasks/internal/statistics"
	"github.com/maintd/maintd/value"
)

// Settings are the options that an override can change.
type Settings struct {
	MinPages       int64          `yaml:"min_pages" help:"Leave out indexes and partitions with fewer pages."`
	MaxPages       int64          `yaml:"max_pages" help:"Leave out indexes and partitions with more pages. 0 is no limit."`
	PartitionLevel bool           `yaml:"partition_level" help:"Measure and fix each partition by itself."`
	RescanAfter    value.Duration `yaml:"rescan_after" help:"Measure an index again after this long, even if nothing wrote to it. 0 measures every time."`

	Measure             string         `yaml:"measure" oneof:"fragmentation density" help:"What decides the level of a B-tree: fragmentation or page density."`
	MediumFragmentation option.Percent `yaml:"medium_fragmentation" help:"The fragmentation from which the medium actions apply."`
	HighFragmentation   option.Percent `yaml:"high_fragmentation" help:"The fragmentation from which the high actions apply."`
	MediumDensity       option.Percent `yaml:"medium_density" help:"The page density, as a share of the fill factor, below which the medium actions apply."`
	HighDensity         option.Percent `yaml:"high_density" help:"The page density, as a share of the fill factor, below which the high actions apply."`
	Low                 value.List     `yaml:"low" help:"Actions for indexes below the medium level. The first that is possible is taken: reorganize, rebuild-online or rebuild-offline; or none."`
	Medium              value.List     `yaml:"medium" help:"Actions for indexes at the medium level, as for low."`
	High                value.List     `yaml:"high" help:"Actions for indexes at the high level and for heaps, as for low."`

	Heaps                bool           `yaml:"heaps" help:"Rebuild heaps that have many forwarded rows, and with them their indexes."`
	ForwardedPercent     option.Percent `yaml:"forwarded_percent" help:"The share of forwarded rows from which a heap is rebuilt."`
	Columnstore          value.List     `yaml:"columnstore" help:"Actions for columnstore indexes with many deleted rows or small row groups, as for low."`
	DeletedPercent       option.Percent `yaml:"deleted_percent" help:"The share of deleted rows from which a columnstore is fixed."`
	SmallRowGroups       int64          `yaml:"small_row_groups" help:"The number of row groups under half full from which a columnstore is fixed. 0 ignores them."`
	CompressAllRowGroups bool           `yaml:"compress_all_row_groups" help:"Have a reorganize compress open row groups too."`

	FillFactor      int            `yaml:"fill_factor" help:"The fill factor for rebuilds of whole indexes. 0 keeps each index's own."`
	PadIndex        string         `yaml:"pad_index" help:"Apply the fill factor to upper levels too: on, off or keep."`
	SortInTempdb    bool           `yaml:"sort_in_tempdb" help:"Have rebuilds sort in tempdb. They are then not resumable."`
	DataCompression string         `yaml:"data_compression" help:"Compression for rebuilds: keep; none, row or page for rowstore; columnstore or columnstore-archive."`
	LOBCompaction   bool           `yaml:"lob_compaction" help:"Have a reorganize compact LOB pages."`
	Resumable       string         `yaml:"resumable" help:"Make online rebuilds resumable where possible: auto (those that may outlast the window or outgrow the log), always or never."`
	LowPriorityWait value.Duration `yaml:"low_priority_wait" help:"How long an online rebuild waits for its locks while letting users pass, in whole minutes. 0 waits in the normal queue."`
	AbortAfterWait  string         `yaml:"abort_after_wait" oneof:"self none blockers" help:"After that wait: self (give way), none (join the normal queue) or blockers (kill the users' transactions)."`

	Statistics        bool                `yaml:"statistics" help:"Update a table's statistics after its indexes, except those that a rebuild just refreshed."`
	StatisticsOptions statistics.Settings `yaml:"statistics_options" help:"Which statistics and how, with the options of update-stats."`

	option.Table `yaml:",inline"`
}

// The actions, which are also kinds of step.
const (
	reorganize     = "reorganize"
	rebuildOnline  = "rebuild-online"
	rebuildOffline = "rebuild-offline"
)

const (
	keep      = "keep"
	byDensity = "density"
)

func defaults() Settings {
	return Settings{
		MinPages: 1000, PartitionLevel: true, RescanAfter: value.Duration(30 * 24 * time.Hour),
		Measure: "fragmentation", MediumFragmentation: 5, HighFragmentation: 30, MediumDensity: 75, HighDensity: 60,
		Medium: value.List{reorganize, rebuildOnline}, High: value.List{rebuildOnline, reorganize},
		ForwardedPercent: 10, Columnstore: value.List{reorganize}, DeletedPercent: 20, SmallRowGroups: 4,
		PadIndex: keep, DataCompression: keep, LOBCompaction: true, Resumable: "auto",
		LowPriorityWait: value.Duration(time.Minute), AbortAfterWait: "self",
		StatisticsOptions: statistics.Defaults(), Table: option.DefaultTable(),
	}
}

func (s *Settings) check(p tasks.Problems) {
	p.AtLeast("min_pages", s.MinPages, 0)
	if s.MaxPages != 0 && s.MaxPages < s.MinPages {
		p.Addf("max_pages", "%d is below min_pages (%d), which leaves no index", s.MaxPages, s.MinPages)
	}
	p.OneOf("measure", &s.Measure, "fragmentation", byDensity)
	if s.MediumFragmentation > s.HighFragmentation {
		p.Addf("medium_fragmentation", "%g%% is above high_fragmentation (%g%%)", s.MediumFragmentation, s.HighFragmentation)
	}
	if s.MediumDensity < s.HighDensity {
		p.Addf("medium_density", "%g%% is below high_density (%g%%); the lower density is the worse", s.MediumDensity, s.HighDensity)
	}
	checkActions(p, "low", &s.Low)
	checkActions(p, "medium", &s.Medium)
	checkActions(p, "high", &s.High)
	checkActions(p, "columnstore", &s.Columnstore)
	p.AtLeast("small_row_groups", s.SmallRowGroups, 0)
	s.checkRebuild(p)
	s.StatisticsOptions.Check(p.Within("statistics_options"))
	s.CheckTable(p)
}

func (s *Settings) checkRebuild(p tasks.Problems) {
	p.Between("fill_factor", int64(s.FillFactor), 0, 100)
	p.Switch("pad_index", &s.PadIndex, "on", "off", keep)
	p.OneOf("data_compression", &s.DataCompression, keep, "none", "row", "page", "columnstore", "columnstore-archive")
	p.Switch("resumable", &s.Resumable, "always", "never", "auto")
	if s.Resumable == "always" && s.SortInTempdb {
		p.Addf("resumable", "a resumable rebuild cannot sort in tempdb; remove this or sort_in_tempdb")
	}
	p.OneOf("abort_after_wait", &s.AbortAfterWait, "self", "none", "blockers")
	if wait := time.Duration(s.LowPriorityWait); wait%time.Minute != 0 || wait > 24*time.Hour {
		p.Addf("low_priority_wait", "%s is not a whole number of minutes up to 1d", s.LowPriorityWait)
	}
}

// checkActions leaves a list of known actions, without "none".
func checkActions(p tasks.Problems, key string, list *value.List) {
	actions := tasks.Split(*list...)
	for i := range actions {
		p.OneOf(key, &actions[i], reorganize, rebuildOnline, rebuildOffline, "none")
	}
	if slices.Contains(actions, "none") {
		if len(actions) > 1 {
			p.Addf(key, "none cannot be combined with an action")
		}
		actions = nil
	}
	*list = actions
}

func (s *Settings) sizeFits(pages int64) bool {
	return pages >= s.MinPages && (s.MaxPages == 0 || pages <= s.MaxPages)
}
