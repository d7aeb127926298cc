package machine

import (
	"math"
	"math/rand/v2"
)

// Noise makes pieces of work slower or faster at random. The zero value changes nothing.
type Noise struct {
	// Share is the most that a piece's time changes either way, such as 0.3.
	Share float64
	Seed  uint64
}

// Disturb goes by the piece's size and rate alone, so that it takes the same
// time in any order and on any connection, and a floor can be computed.
func (n Noise) Disturb(w Work) Work {
	draw := rand.New(rand.NewPCG(n.Seed^math.Float64bits(w.Rate), math.Float64bits(w.MB))).Float64()
	w.Rate /= 1 + n.Share*(2*draw-1)
	return w
}
