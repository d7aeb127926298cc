package backup

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/maintd/maintd/recovery/chain"
	"github.com/maintd/maintd/recovery/media"
	"github.com/maintd/maintd/tasks"
)

const (
	maxPath      = 259 // UTF-16 units in a backup device's name
	maxComponent = 255 // bytes in one name on Linux
)

var (
	// A token takes the separator before it along when it is empty.
	token = regexp.MustCompile(`([_$-]?)\{([^{}]*)\}`)
)

// naming is all that the names of one backup's files are made from.
type naming struct {
	*Task
	in      tasks.Input
	site    site
	at      time.Time
	tag     string
	stripes int
}

func (t *Task) naming(in tasks.Input, step intent, at time.Time, tag string) naming {
	return naming{Task: t, in: in, site: step.Site, at: at, tag: tag, stripes: t.stripes(in.Server, step.Size)}
}

// copies lists the stripes of each copy.
func (n naming) copies() ([][]string, error) {
	var copies [][]string
	for _, roots := range [][]string{n.roots(n.site.Directory), n.Mirror} {
		if len(roots) == 0 {
			continue
		}
		var stripes []string
		for i := range n.stripes {
			path, err := n.path(roots[i%len(roots)], i+1)
			if err != nil {
				return nil, err
			}
			stripes = append(stripes, path)
		}
		copies = append(copies, stripes)
	}
	return copies, nil
}

// path cuts the longest of the names in it, as little as lets the whole fit.
func (n naming) path(root string, stripe int) (string, error) {
	build := func(longest int) (path string, fits bool) {
		parts := n.components(longest, stripe)
		path = media.TrimSeparator(root) + media.Separator(root) + strings.Join(parts, media.Separator(root))
		return path, pathLength(path) <= maxPath && !slices.ContainsFunc(parts, func(part string) bool { return len(part) > maxComponent })
	}
	if path, fits := build(math.MaxInt); fits {
		return path, nil
	}
	tooLong := sort.Search(maxComponent, func(longest int) bool {
		_, fits := build(longest)
		return !fits
	})
	path, fits := build(max(tooLong-1, 0))
	if !fits {
		const advice = "%s is longer than the %d characters that SQL Server allows; shorten %s, or the templates of the folder and the file name"
		return "", fmt.Errorf(advice, path, maxPath, root)
	}
	return path, nil
}

// shorten escapes a name, and cuts it to so many bytes. It then ends in a hash, so that two long names stay apart.
func (n naming) shorten(name string, longest int) string {
	hash := sha256.Sum256([]byte(name))
	ending := fmt.Sprintf("~~%x", hash[:4])
	if whole := media.Escape(name, n.medium()); len(whole) <= max(longest, len(ending)) {
		return whole
	}
	letters := []rune(name)
	start := func(count int) string { return media.Escape(string(letters[:count]), n.medium()) }
	tooMany := sort.Search(len(letters), func(count int) bool { return len(start(count))+len(ending) > longest })
	return start(max(tooMany-1, 0)) + ending
}

func (n naming) components(longest, stripe int) []string {
	folder := n.Folder
	file := n.FileName
	if n.in.Database.Replicated {
		folder = cmp.Or(n.GroupFolder, folder)
		file = cmp.Or(n.GroupFileName, file)
	}
	if !strings.Contains(strings.ToLower(file), "{filenumber}") {
		file += "_{FileNumber}"
	}
	values := n.values(longest, stripe)
	var parts []string
	for _, template := range splitFolder(folder) {
		if part := n.expand(template, values); part != "" {
			parts = append(parts, part)
		}
	}
	extension := "bak"
	if n.Type == chain.Log {
		extension = "trn"
	}
	return append(parts, n.expand(file, values)+"_"+n.tag+"."+cmp.Or(n.Extension, extension))
}

func (n naming) expand(template string, values map[string]string) string {
	text := token.ReplaceAllStringFunc(template, func(match string) string {
		part := token.FindStringSubmatch(match)
		if value := values[strings.ToLower(part[2])]; value != "" {
			return part[1] + value
		}
		return ""
	})
	switch n.NameCase {
	case "lower":
		return strings.ToLower(text)
	case "upper":
		return strings.ToUpper(text)
	}
	return text
}

// values holds each token's text, by its name in lower case. No name in it is longer than longest.
func (n naming) values(longest, stripe int) map[string]string {
	short := func(name string) string { return n.shorten(name, longest) }
	at := n.at
	if n.NameTime == "utc" {
		at = at.UTC()
	}
	host, instance, _ := strings.Cut(n.in.Server.Name, `\`)
	owner := []string{host, instance}
	if n.in.Database.Group != "" {
		owner = []string{n.site.Cluster, n.in.Database.Group}
	}
	var copyOnly, number string
	if n.CopyOnly {
		copyOnly = "COPY_ONLY"
	}
	count := strconv.Itoa(n.stripes)
	if n.stripes > 1 {
		number = fmt.Sprintf("%0*d", len(count), stripe)
	}
	_, week := at.ISOWeek()
	return map[string]string{
		"server":     strings.Trim(short(owner[0])+"$"+short(owner[1]), "$"),
		"servername": short(host), "instancename": short(instance), "servicename": short(cmp.Or(instance, "MSSQLSERVER")),
		"clustername": short(n.site.Cluster), "availabilitygroupname": short(n.in.Database.Group),
		"databasename": short(n.in.Database.Name), "backuptype": strings.ToUpper(string(n.Type)), "copyonly": copyOnly,
		"description": short(n.Description), "backupsetname": short(n.Name), "majorversion": strconv.Itoa(n.in.Server.Major),
		"year": at.Format("2006"), "month": at.Format("01"), "day": at.Format("02"), "week": fmt.Sprintf("%02d", week), "weekday": at.Format("Monday"),
		"hour": at.Format("15"), "minute": at.Format("04"), "second": at.Format("05"), "millisecond": at.Format(".000")[1:],
		"filenumber": number, "numberoffiles": count,
	}
}

func checkTemplate(template string, folder bool) error {
	known := naming{Task: &Task{}}.values(0, 0)
	for _, part := range token.FindAllStringSubmatch(template, -1) {
		if _, ok := known[strings.ToLower(part[2])]; !ok {
			return fmt.Errorf("{%s} is not a token; there are %s", part[2], strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
	}
	text := token.ReplaceAllString(template, "x")
	switch {
	case strings.ContainsAny(text, `{}:*?"<>|#%`) || strings.ContainsFunc(text, unicode.IsControl):
		return fmt.Errorf("%q has characters that a name cannot", template)
	case !folder && strings.ContainsAny(text, `\/`):
		return errors.New("cannot hold a directory; use folder for that")
	case slices.ContainsFunc(splitFolder(text), func(part string) bool { return strings.TrimRight(part, ". ") != part }):
		return errors.New("no name can end in a dot or a space")
	}
	return nil
}

func splitFolder(template string) []string {
	return strings.FieldsFunc(template, func(r rune) bool { return r == '/' || r == '\\' })
}

func pathLength(path string) int { return len(utf16.Encode([]rune(path))) }
