package ola

import (
	"slices"
	"strconv"
	"time"
)

var indexOptimize = procedure{
	name:      "IndexOptimize",
	positions: []string{"@Databases", "@FragmentationLow", "@FragmentationMedium", "@FragmentationHigh", "@FragmentationLevel1", "@FragmentationLevel2", "@MinNumberOfPages"},
	retired:   map[string]string{"@pagecountlevel": "@MinNumberOfPages"},
	convert:   (*conversion).indexOptimize,
}

func (v *conversion) indexOptimize() {
	v.task = "reindex"
	before := len(v.settings)
	low := v.actions("@FragmentationLow", "low")
	medium := v.actions("@FragmentationMedium", "medium", "reorganize", "rebuild-online", "rebuild-offline")
	high := v.actions("@FragmentationHigh", "high", "rebuild-online", "rebuild-offline")
	v.rebuilds()
	if !low && !medium && !high {
		// The options for indexes had no effect.
		v.task, v.settings = "update-stats", v.settings[:before]
	}
	v.indexes()
	v.carryYes("@MSShippedObjects", option("ms_shipped"))
	v.carrySeconds("@Delay", option("delay"), 0)
	v.limits()
	v.statistics()
	v.lacks("@DatabaseOrder", "", "tables are ordered across all databases; see the option order")
	v.lacks("@ExecuteAsUser", "", "statements run as maintd's login; give it only the permissions that `maintd doctor` lists")
}

// actions carries over the list for a level of fragmentation, and reports whether it has any.
func (v *conversion) actions(parameter, level string, usual ...string) bool {
	actions := v.translated(parameter,
		[2]string{"INDEX_REORGANIZE", "reorganize"}, [2]string{"INDEX_REBUILD_ONLINE", "rebuild-online"}, [2]string{"INDEX_REBUILD_OFFLINE", "rebuild-offline"})
	switch _, given := v.value(parameter); {
	case len(actions) > 0:
		v.setList(parameter, option(level), actions)
	case len(usual) == 0:
	case given:
		v.set(parameter, option(level), "none")
	default:
		v.setDefault(parameter, option(level), sequence(usual), "nothing is rebuilt offline")
		return true
	}
	return len(actions) > 0
}

func (v *conversion) rebuilds() {
	v.carryNumber("@FragmentationLevel1", option("medium_fragmentation"), 0)
	v.carryNumber("@FragmentationLevel2", option("high_fragmentation"), 0)
	v.carryNumber("@MinNumberOfPages", option("min_pages"), 0)
	v.carryNumber("@MaxNumberOfPages", option("max_pages"), 1)
	v.carryNo("@PartitionLevel", option("partition_level"))
	v.carryYes("@SortInTempdb", option("sort_in_tempdb"))
	v.carryNumber("@FillFactor", option("fill_factor"), 0)
	v.setText("@PadIndex", option("pad_index"), map[string]string{"y": "on", "n": "off"}[v.choice("@PadIndex", "Y", "N")])
	v.carryChoice("@DataCompression", option("data_compression"), "NONE", "ROW", "PAGE")
	v.carryNo("@LOBCompaction", option("lob_compaction"))
	if v.yes("@Resumable") {
		v.set("@Resumable", option("resumable"), "always")
	} else {
		v.setDefault("@Resumable", option("resumable"), "never", "a rebuild that may outlast the window can pause")
	}
	v.lowPriorityWait()
	v.setDefault("", option("columnstore"), "none", "columnstores are reorganized by their row groups")
	v.setDefault("", option("rescan_after"), "0", "unchanged indexes are not scanned again")
}

func (v *conversion) lowPriorityWait() {
	const wait, then = "@WaitAtLowPriorityMaxDuration", "@WaitAtLowPriorityAbortAfterWait"
	minutes, waits := v.number(wait, 0)
	abort := v.choice(then, "NONE", "SELF", "BLOCKERS")
	switch {
	case waits != (abort != ""):
		v.block("the procedure takes %s and %s only together", wait, then)
	case !waits:
		v.setDefault(wait, option("low_priority_wait"), "0", "an online rebuild lets users pass for 1m, then gives way")
	default:
		if minutes == 0 && abort != "none" {
			v.lose("%s = 0 is not carried over: the shortest low-priority wait is 1m", wait)
			minutes = 1
		}
		v.set(wait, option("low_priority_wait"), duration(minutes, time.Minute))
		v.set(then, option("abort_after_wait"), abort)
	}
}

func (v *conversion) indexes() {
	const parameter, tableParts = "@Indexes", 3
	entries := v.objects(parameter, "ALL_INDEXES", "Database.Schema.Table or Database.Schema.Table.Index", tableParts, tableParts+1)
	if !slices.ContainsFunc(entries, func(entry string) bool { return partsOf(entry) > tableParts }) {
		v.setList(parameter, option("tables"), entries)
		return
	}
	for i, entry := range entries {
		if partsOf(entry) == tableParts {
			entries[i] += ".%"
		}
	}
	v.setList(parameter, option("indexes"), entries)
}

func (v *conversion) statistics() {
	before, place := len(v.settings), option
	if v.task == "reindex" {
		v.set("@UpdateStatistics", option("statistics"), "true")
		place = func(name string) key { return key{2, name} }
	}
	scope := v.choice("@UpdateStatistics", "ALL", "INDEX", "COLUMNS")
	v.setText("@UpdateStatistics", place("scope"), scope)
	onlyModified := v.yes("@OnlyModifiedStatistics")
	if percent, given := v.number("@StatisticsModificationLevel", 1); given {
		v.set("@StatisticsModificationLevel", place("modified_percent"), strconv.FormatInt(percent, 10))
		v.set("@StatisticsModificationLevel", place("modified_sqrt"), "true")
	} else if onlyModified {
		v.set("@OnlyModifiedStatistics", place("only_modified"), "true")
	} else {
		v.setDefault("@OnlyModifiedStatistics", place("only_modified"), "false", "unchanged statistics are left out")
	}
	v.sample(place)
	v.carryNo("@PartitionLevel", place("incremental"))
	if scope == "" {
		v.settings = v.settings[:before]
	}
	if scope == "" && v.task == "update-stats" && !v.blocked {
		v.rest("the call maintains neither indexes nor statistics, so the job is disabled")
	}
}

func (v *conversion) sample(place func(string) key) {
	percent, sampled := v.number("@StatisticsSample", 1)
	resample := v.yes("@StatisticsResample")
	switch {
	case sampled && resample:
		v.block("the procedure takes only one of @StatisticsSample and @StatisticsResample")
	case resample:
		v.set("@StatisticsResample", place("sample"), "resample")
	case percent == 100:
		v.set("@StatisticsSample", place("sample"), "full")
	case sampled:
		v.set("@StatisticsSample", place("sample"), strconv.FormatInt(percent, 10)+"%")
	}
	const persist = "@StatisticsPersistSample"
	if choice := v.choice(persist, "Y", "N"); choice != "" {
		v.set(persist, place("persisted_sample"), map[string]string{"y": "set", "n": "clear"}[choice])
	} else if sampled || resample {
		v.setDefault(persist, place("persisted_sample"), "ignore", "a persisted rate wins over sample")
	}
}
