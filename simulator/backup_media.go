package simulator

import (
	"cmp"
	"slices"
	"strings"

	"github.com/maintd/maintd/simulator/tsql"
)

// mediaSet is the files that were formatted together, by mirror and stripe.
type mediaSet struct {
	mirrors               [][]device
	compressed, encrypted bool
}

// locateDevice puts a bare file name into the default backup directory.
func (s *Server) locateDevice(d device) (location, error) {
	if !strings.ContainsAny(d.path, `\/:`) {
		return s.locate(s.backupDirectory() + "/" + d.path)
	}
	return s.locate(d.path)
}

// discards reports the null device, which takes a backup and keeps nothing.
func (d device) discards() bool {
	return slices.Contains([]string{"nul", "nul:", "/dev/null"}, strings.ToLower(d.path))
}

// openFiles creates the files, or readies those that exist to be appended to or overwritten.
func (set *backupSet) openFiles(s *Server) (files []*file, err error) {
	set.media = &mediaSet{set.mirrors, set.with["COMPRESSION"], set.with["ENCRYPTION"]}
	var places []location
	var existing []*file
	for _, d := range slices.DeleteFunc(slices.Concat(set.mirrors...), device.discards) {
		l, err := s.locateDevice(d)
		if err == nil && s.spec.Linux && !l.url() {
			err = l.parent().makeDirectories()
		}
		if err == nil {
			err = set.writableAt(l, places)
		}
		if err != nil {
			return nil, errOpenDevice(d.path, err)
		}
		if places = append(places, l); l.find() != nil && !set.with["FORMAT"] {
			existing = append(existing, l.find())
		}
	}
	if err := set.joinMedia(existing, len(places)); err != nil {
		return nil, err
	}
	for i, l := range places {
		f := l.find()
		if f == nil {
			f = l.put(&file{})
		} else if set.with["FORMAT"] || set.with["INIT"] {
			*f = file{path: f.path, overwrites: f.overwrites + 1}
		}
		f.media, f.family, f.open, f.written = set.media, i%len(set.mirrors[0])+1, true, s.now()
		files = append(files, f)
	}
	return files, nil
}

func (set *backupSet) writableAt(l location, taken []location) error {
	f := l.find()
	switch {
	case l.denied() || l.isDirectory():
		return errAccessDenied
	case !l.url() && !l.parent().isDirectory():
		return errNoPath
	case f != nil && f.open, slices.ContainsFunc(taken, func(other location) bool { return other.key() == l.key() }):
		return errFileInUse
	case f != nil && l.url() && !set.with["FORMAT"]:
		return errFileExists
	}
	return nil
}

// joinMedia has the backup go into the media set of files that exist and are not to be formatted.
func (set *backupSet) joinMedia(existing []*file, devices int) error {
	if len(existing) == 0 {
		if len(set.mirrors) > 1 && !set.with["FORMAT"] {
			return tsql.Errorf(3215, 16, "Use WITH FORMAT to create a new mirrored backup set.")
		}
		return nil
	}
	media := existing[0].media
	switch {
	case media == nil:
		return errMalformed(existing[0])
	case len(existing) != devices || len(media.mirrors[0]) != len(set.mirrors[0]) || slices.ContainsFunc(existing, func(f *file) bool { return f.media != media }):
		return tsql.Errorf(3231, 16, "The media loaded on \"%s\" is formatted to support %d media families, but %d media families are expected according to the backup device specification.", existing[0].path, len(media.mirrors[0]), len(set.mirrors[0]))
	case media.encrypted || set.media.encrypted:
		return tsql.Errorf(3095, 16, "The backup cannot be performed because 'ENCRYPTION' was requested after the media was formatted with an incompatible structure.")
	case media.compressed && set.with["NO_COMPRESSION"], !media.compressed && set.with["COMPRESSION"]:
		return tsql.Errorf(3098, 16, "The backup cannot be performed because the compression setting differs from the one that the media was formatted with.")
	}
	set.media = media
	return nil
}

// room is how many bytes each file can take, and the error beyond that.
func (set *backupSet) room(s *Server, files int) (int64, error) {
	d := set.mirrors[0][0]
	blocks := tsql.Errorf(3063, 16, "Write to backup block blob device %s failed. Device has reached its limit of allowed blocks.", d.path)
	switch {
	case d.s3():
		return 10_000 * cmp.Or(set.transferSize, 10<<20), blocks
	case set.credential != "":
		return 1 << 40, blocks
	case d.url:
		return 50_000 * cmp.Or(set.transferSize, 1<<20), blocks
	}
	return s.diskRoom() / int64(max(files, 1)), tsql.Errorf(3202, 16, "Write on \"%s\" failed: %v", d.path, errDiskFull)
}
