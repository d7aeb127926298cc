package space

import "testing"

func TestGrowth(t *testing.T) {
	growing := file{size: 100, maxSize: -1, growth: 1, volumeFree: 1000 * pageBytes}
	fixed, capped, elsewhere, unknown := growing, growing, growing, growing
	fixed.growth, capped.maxSize, elsewhere.volume.mountPoint, unknown.volumeFree = 0, 150, `E:\`, -1
	for name, c := range map[string]struct {
		files               []file
		growth, volumesFree int64
	}{
		"cannot grow":          {[]file{fixed}, 0, 0},
		"has a maximum":        {[]file{capped}, 50, 1000},
		"volume is smaller":    {[]file{growing}, 1000, 1000},
		"two share one volume": {[]file{capped, growing}, 1000, 1000},
		"two volumes":          {[]file{growing, elsewhere}, 2000, 2000},
		"volume is unknown":    {[]file{unknown}, 4900, 0},
	} {
		got := sum(c.files, 5000)
		var volumesFree int64
		for _, free := range got.Volumes {
			volumesFree += free
		}
		if got.Growth != c.growth || volumesFree != c.volumesFree {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestFilesOnOneVolumeGrowAtEachOthersCost(t *testing.T) {
	d, e := Volume{mountPoint: `D:\`}, Volume{mountPoint: `E:\`}
	data := Room{Size: 100, Growth: 4000, Volumes: map[Volume]int64{d: 1000, e: 3000}}
	log := Room{Size: 100, Growth: 1000, Volumes: map[Volume]int64{d: 1000}}
	for size, growth := range map[int64]int64{50: 1000, 2100: 500, 9000: 0} {
		if got := log.Beside(data.GrowthTo(size)).Growth; got != growth {
			t.Errorf("beside data of %d pages the log can grow by %d", size, got)
		}
	}
}

func TestAzuresLimitReplacesThatOfTheFiles(t *testing.T) {
	files := Room{Size: 100, Free: 40, Growth: 10}
	for limit, left := range map[int64]int64{500: 440, 80: 20, 50: 0} {
		if got := files.within(limit * pageBytes); got.Left() != left || got.Used() != 60 {
			t.Errorf("within %d pages: %+v", limit, got)
		}
	}
}
