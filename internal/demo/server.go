package demo

import (
	"slices"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/estate"
)

// LoadEstate returns the built-in estate of that name, or else reads that file.
func LoadEstate(name string) (estate.Estate, error) {
	if slices.Contains(estate.Samples(), name) {
		return estate.Sample(name)
	}
	return estate.Load(name)
}

// Listen starts a simulated server, which the caller closes.
func Listen(e estate.Estate, options simulator.Options, address string) (*simulator.Server, error) {
	server, err := simulator.New(e, options)
	if err != nil {
		return nil, err
	}
	return server, server.Listen(address)
}
