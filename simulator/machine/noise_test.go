package machine

import (
	"math"
	"testing"
)

func TestNoiseIsRepeatableBoundedAndUnbiased(t *testing.T) {
	const pieces = 10_000
	noise := Noise{Share: 0.3, Seed: 7}
	least, most, sum := 1.0, 1.0, 0.0
	for pages := range int64(pieces) {
		w := Work{MB: Megabytes(1000 + pages), Rate: 100}
		if (Noise{}).Disturb(w) != w || noise.Disturb(w) != noise.Disturb(w) {
			t.Fatalf("%+v changes without noise, or from one call to the next", w)
		}
		factor := w.Rate / noise.Disturb(w).Rate
		least, most, sum = min(least, factor), max(most, factor), sum+factor
	}
	if least < 0.7 || least > 0.71 || most > 1.3 || most < 1.29 || math.Abs(sum/pieces-1) > 0.01 {
		t.Errorf("times change by %.3f to %.3f, and by %.3f on average", least, most, sum/pieces)
	}
}
