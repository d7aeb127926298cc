package reindex

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/tasks/internal/catalog"
	"github.com/maintd/maintd/tasks/internal/option"
	"github.com/maintd/maintd/tasks/internal/statistics"
)

// survey is all that is needed to decide a table's work. It is the intent of
// the step that measures.
type survey struct {
	Table    catalog.Ref `json:"table"`
	MaxCores int         `json:"max_cores"`
	// Pages is the size of all of the table's indexes together.
	Pages int64 `json:"pages"`
	// LogPages is the most that a rebuild may add to the empty log, or 0 if that is unknown.
	LogPages int64 `json:"log_pages,omitempty"`
	// Sampled is set if B-trees are to be measured for their density.
	Sampled    bool                `json:"sampled,omitempty"`
	Targets    []target            `json:"targets,omitempty"`
	Statistics []statistics.Update `json:"statistics,omitempty"`

	besideHeap map[int32][]target
}

// groupBesideHeap sorts the other targets of a heap's table by partition.
func groupBesideHeap(targets []target) map[int32][]target {
	if len(targets) == 0 || targets[0].Type != heap {
		return nil
	}
	groups := map[int32][]target{}
	for _, t := range targets {
		if t.Type != heap {
			groups[t.Partition] = append(groups[t.Partition], t)
		}
	}
	return groups
}

// verdict is what a target's figures call for.
type verdict struct {
	actions []string
	// badness is a percentage.
	badness float64
	reason  string
}

func (s *Settings) judge(t target) (v verdict) {
	f := *t.Figures
	switch {
	case t.Type.internal() && !s.sizeFits(f.Pages):
		return verdict{reason: fmt.Sprintf("%d pages", f.Pages)}
	case t.Type == heap:
		v = verdict{badness: f.Forwarded, reason: fmt.Sprintf("%.1f%% of rows forwarded", f.Forwarded)}
		if f.Forwarded > 0 && f.Forwarded >= float64(s.ForwardedPercent) {
			v.actions = s.High
		}
	case t.Type.columnstore():
		v = verdict{badness: f.Deleted, reason: fmt.Sprintf("%.1f%% of rows deleted, %d small row groups", f.Deleted, f.SmallGroups)}
		if !f.Fixed && (f.Deleted >= float64(s.DeletedPercent) || s.SmallRowGroups > 0 && f.SmallGroups >= s.SmallRowGroups) {
			v.actions = s.Columnstore
		}
	case f.Fixed:
		v = verdict{actions: s.Low, reason: "unchanged since it was fixed"}
	case s.Measure == byDensity && f.Pages > 0:
		// Room that the fill factor asks for is not waste.
		density := 100 * f.Density / float64(cmp.Or(t.FillFactor, 100))
		v.actions = s.level(density < float64(s.MediumDensity), density < float64(s.HighDensity))
		v.badness = max(100-density, 0)
		v.reason = fmt.Sprintf("page density %.1f%% at fill factor %d", f.Density, cmp.Or(t.FillFactor, 100))
	default:
		v.actions = s.level(f.Fragmentation >= float64(s.MediumFragmentation), f.Fragmentation >= float64(s.HighFragmentation))
		v.badness = f.Fragmentation
		v.reason = fmt.Sprintf("fragmentation %.1f%%", f.Fragmentation)
	}
	v.reason += fmt.Sprintf(", %d pages", t.Pages)
	return v
}

func (s *Settings) level(medium, high bool) []string {
	switch {
	case high:
		return s.High
	case medium:
		return s.Medium
	}
	return s.Low
}

// choose takes the first possible action, and adds to the reason why those
// before it are not. With none, the fix has no action, and fails says whether
// the log's size rules out one that the job and the server allow.
func (s *Settings) choose(in tasks.Input, sv survey, t target, v verdict) (f fix, reason string, fails bool) {
	reasons := []string{v.reason}
	for _, action := range v.actions {
		why := t.forbids(action)
		if why == "" {
			f = s.fix(in, sv, t, action)
			if !s.outgrowsLog(in, sv, f) {
				return f, strings.Join(reasons, "; "), false
			}
			fails = true
			why = fmt.Sprintf("it needs %d MB and the transaction log can spare %d MB, growth included",
				megabytes(s.logPages(f, in.Database)), megabytes(sv.LogPages))
		}
		reasons = append(reasons, "no "+action+": "+why)
	}
	if t.NoRebuild == "" && !fails {
		reasons = append(reasons, "the job does not allow "+rebuildOffline)
	}
	return fix{}, strings.Join(reasons, "; "), fails
}

func (s *Settings) outgrowsLog(in tasks.Input, sv survey, f fix) bool {
	return sv.LogPages > 0 && s.logPages(f, in.Database) > sv.LogPages
}

// decision is a table's work. Its skips do not name the table.
type decision struct {
	steps   []tasks.Step
	skips   []tasks.Skip
	urgency float64
}

// decide turns a survey whose targets are all measured into steps: the
// indexes in order, then the statistics that no rebuild refreshes.
func (s *Settings) decide(in tasks.Input, sv survey) (d decision) {
	sv.besideHeap = groupBesideHeap(sv.Targets)
	for _, t := range sv.Targets {
		v := s.judge(t)
		if len(v.actions) == 0 {
			continue
		}
		f, reason, fails := s.choose(in, sv, t, v)
		if f.Action == "" {
			d.skips = append(d.skips, tasks.Skip{Target: t.label(), Reason: reason, Fails: fails})
			continue
		}
		if f.Action != reorganize && t.NoReorganize == "" && slices.Contains(v.actions, reorganize) {
			f.Instead = append(f.Instead, s.fix(in, sv, t, reorganize).step(v.reason+"; no room to rebuild"))
		}
		if f.Action != reorganize && s.compresses(t) && t.keepsCompression() {
			reason += "; the table's indexes are not aligned, so only partition_level: false can change its compression"
		}
		if refreshed := sv.takeRefreshed(f); len(refreshed) > 0 {
			f.Instead = append(f.Instead, statistics.Steps(sv.Table, refreshed, sv.MaxCores)...)
		}
		d.steps = append(d.steps, f.step(reason))
		d.urgency = max(d.urgency, option.Urgency(v.badness, t.Reads))
		if t.Type == heap && t.Partition == 0 {
			break // that rebuilds the other indexes too
		}
	}
	d.steps = append(d.steps, statistics.Steps(sv.Table, sv.Statistics, sv.MaxCores)...)
	return d
}

// takeRefreshed removes and returns the update that a rebuild makes needless.
// The rebuild of a whole index scans it all, unless it is partitioned or
// resumable; then it only samples.
func (sv *survey) takeRefreshed(f fix) []statistics.Update {
	if f.Action == reorganize || !f.Target.Type.btree() || f.Target.Partition > 0 {
		return nil
	}
	at := slices.IndexFunc(sv.Statistics, func(u statistics.Update) bool {
		return u.Index == f.Target.Index && !u.Persists() && (u.SatisfiedBySampling() || !f.Resumable && !f.Target.Partitioned)
	})
	if at < 0 {
		return nil
	}
	refreshed := sv.Statistics[at]
	sv.Statistics = slices.Concat(sv.Statistics[:at], sv.Statistics[at+1:])
	return []statistics.Update{refreshed}
}

// slowPagesPerSecond is a rebuild on poor storage: 5 MB a second.
const slowPagesPerSecond = 640

func (s *Settings) mayResume(in tasks.Input, t target) bool {
	return t.Resumable && !s.SortInTempdb && in.Database.Name != "tempdb" && s.Resumable != "never"
}

// resumes reports whether an online rebuild is made resumable. Left to itself
// it spares those that are brief against the window and fit the log, since they
// are quicker without, and leave better statistics.
func (s *Settings) resumes(in tasks.Input, sv survey, f fix) bool {
	mayOutlast := in.Window > 0 && float64(f.Pages)/slowPagesPerSecond > (in.Window/100).Seconds()
	return s.mayResume(in, f.Target) && (s.Resumable == "always" || mayOutlast || s.outgrowsLog(in, sv, f))
}

// fix applies the settings to one action on one target.
func (s *Settings) fix(in tasks.Input, sv survey, t target, action string) fix {
	f := fix{Table: sv.Table, Target: t, Action: action, Pages: t.Pages}
	if action == reorganize {
		f.Options = s.reorganizeOptions(t)
		return f
	}
	online := action == rebuildOnline
	if in.Server.Enterprise() && !t.Type.internal() && !t.Ordered && (!online || !t.Serial) {
		f.MaxCores = sv.MaxCores
	}
	if online {
		f.Resumable = s.resumes(in, sv, f)
		f.Wait = time.Duration(s.LowPriorityWait)
		f.AfterWait = s.AbortAfterWait
	}
	// Unless told, the server may make a rebuild resumable by a database setting.
	if canResume(in.Server) && t.Type != heap && (online || t.Type.btree()) {
		f.Options = append(f.Options, resumableOption(f.Resumable))
	}
	f.Options = append(f.Options, s.rebuildOptions(t)...)
	if t.Type == heap {
		f.Also, f.Pages = sv.rebuiltWith(t)
	}
	return f
}

// rebuiltWith lists the indexes that a heap's rebuild takes with it, and counts all its pages.
func (sv survey) rebuiltWith(t target) (others []target, pages int64) {
	if t.Partition == 0 {
		return slices.DeleteFunc(slices.Clone(sv.Targets), func(other target) bool { return other.Type == heap }), sv.Pages
	}
	// An index that is not partitioned is rebuilt whole.
	others = slices.Concat(sv.besideHeap[t.Partition], sv.besideHeap[0])
	pages = t.Pages
	for _, other := range others {
		pages += other.Pages
	}
	return others, pages
}

func (s *Settings) reorganizeOptions(t target) []string {
	switch {
	case t.Type.columnstore() && s.CompressAllRowGroups:
		return []string{"COMPRESS_ALL_ROW_GROUPS = ON"}
	case !t.Type.columnstore() && !s.LOBCompaction:
		return []string{"LOB_COMPACTION = OFF"}
	}
	return nil
}

// compresses reports whether the job asks for a compression that the target's kind of index can have.
func (s *Settings) compresses(t target) bool {
	suits := strings.HasPrefix(s.DataCompression, "columnstore") == t.Type.columnstore()
	return s.DataCompression != keep && suits && t.Type != xml && t.Type != json && !t.Sparse
}

func (t target) keepsCompression() bool { return t.Partition > 0 && t.Unaligned }

// rebuildOptions leaves out what does not apply to the target, which the server would refuse.
func (s *Settings) rebuildOptions(t target) (options []string) {
	if paged := !t.Type.columnstore() && t.Type != heap; paged {
		if s.SortInTempdb {
			options = append(options, "SORT_IN_TEMPDB = ON")
		}
		if s.FillFactor > 0 && t.Partition == 0 {
			options = append(options, fmt.Sprint("FILLFACTOR = ", s.FillFactor))
		}
		if s.PadIndex != keep && t.Partition == 0 {
			options = append(options, "PAD_INDEX = "+strings.ToUpper(s.PadIndex))
		}
	}
	if s.compresses(t) && !t.keepsCompression() {
		options = append(options, "DATA_COMPRESSION = "+strings.ToUpper(strings.ReplaceAll(s.DataCompression, "-", "_")))
	}
	return options
}
