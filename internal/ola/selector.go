package ola

import (
	"regexp"
	"slices"
	"strings"

	"github.com/maintd/maintd/sqlserver"
)

// selection reads a list of entries to include and, after a minus, to exclude.
// rewrite spells an entry as maintd does, or returns "" if it cannot.
func (v *conversion) selection(parameter, form string, rewrite func(string) string) (entries []string) {
	includes := false
	for _, entry := range v.list(parameter) {
		name, exclude := strings.CutPrefix(entry, "-")
		includes = includes || !exclude
		switch name = rewrite(strings.TrimSpace(name)); {
		case name == "":
			v.block("%s has the entry %q, which is not %s", parameter, entry, form)
		case exclude:
			entries = append(entries, "-"+name)
		default:
			entries = append(entries, name)
		}
	}
	if len(entries) > 0 && !includes {
		v.block("%s only excludes, so the procedure selects nothing, where maintd would take all the rest", parameter)
	}
	return entries
}

var databaseKeywords = map[string]string{
	"USER_DATABASES": "user", "SYSTEM_DATABASES": "system", "ALL_DATABASES": "all", "AVAILABILITY_GROUP_DATABASES": "ag:%",
}

func (v *conversion) databases() {
	const form = "a name or a % pattern; maintd has no [ranges] of characters"
	before := len(v.findings)
	databases := v.selection("@Databases", form, func(entry string) string {
		if keyword, ok := databaseKeywords[strings.ToUpper(entry)]; ok {
			return keyword
		}
		return pattern(entry)
	})
	groups := v.selection("@AvailabilityGroups", form, func(entry string) string {
		if strings.EqualFold(entry, "ALL_AVAILABILITY_GROUPS") {
			entry = "%"
		}
		if entry = pattern(entry); entry == "" {
			return ""
		}
		return "ag:" + entry
	})
	if (len(databases) > 0) == (len(groups) > 0) && len(v.findings) == before {
		v.block("the procedure needs one of @Databases and @AvailabilityGroups")
	}
	v.setList("@Databases", jobKey("databases"), append(databases, groups...))
}

const namePart = `\[(?:[^\]]|\]\])+\]|[^.\[\]]+`

var (
	partForm   = regexp.MustCompile(namePart)
	dottedForm = regexp.MustCompile(`^(?:` + namePart + `)(?:\.(?:` + namePart + `))*$`)
	// misread is text that a selection of maintd's would take for something else.
	misread = regexp.MustCompile(`(?i)[\[\],.]|^[-\s]|\s$|^(user|system|all)$|^ag:`)
)

// objects reads dotted names of least to most parts. keyword stands for all,
// which is what maintd starts from when no entry includes.
func (v *conversion) objects(parameter, keyword, form string, least, most int) []string {
	all := strings.Repeat("%.", least-1) + "%"
	entries := v.selection(parameter, form, func(entry string) string {
		if strings.EqualFold(entry, keyword) {
			return all
		}
		parts := partForm.FindAllString(entry, -1)
		if !dottedForm.MatchString(entry) || len(parts) < least || len(parts) > most {
			return ""
		}
		for i := range parts {
			parts[i] = pattern(parts[i])
		}
		return strings.Join(parts, ".")
	})
	if slices.Contains(entries, all) {
		return slices.DeleteFunc(entries, func(entry string) bool { return entry[0] != '-' })
	}
	return entries
}

// pattern respells one name. For Ola's scripts % is a wildcard within brackets
// too, and brackets inside a name are LIKE's range, for which it returns "".
func pattern(name string) string {
	if strings.HasPrefix(name, "[") && partForm.FindString(name) == name {
		name = strings.ReplaceAll(name[1:len(name)-1], "]]", "]")
	} else if strings.Contains(name, "[") {
		return ""
	}
	pieces := strings.Split(name, "%")
	for i, piece := range pieces {
		if misread.MatchString(piece) {
			pieces[i] = sqlserver.Name(piece)
		}
	}
	return strings.Join(pieces, "%")
}

// partsOf counts the dotted parts of an entry that objects returned.
func partsOf(entry string) int {
	return strings.Count(bracketed.ReplaceAllString(entry, ""), ".") + 1
}

var bracketed = regexp.MustCompile(`\[(?:[^\]]|\]\])*\]`)
