package sqlserver

import (
	"crypto/rand"
	"testing"

	"github.com/maintd/maintd/simulator"
	"github.com/maintd/maintd/simulator/simtest"
)

type zeros struct{}

func (zeros) Read(b []byte) (int, error) {
	clear(b)
	return len(b), nil
}

func TestASessionIsEndedThoughItsRandomBytesEndInZero(t *testing.T) {
	server := simtest.Start(t, simtest.Shop(), simulator.Options{})
	pool := NewPool(mustParse(t, server.DSN()+"&encrypt=disable"), server)
	defer pool.Close()

	random := rand.Reader
	rand.Reader = zeros{}
	s, err := pool.Get(t.Context(), "")
	rand.Reader = random
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	s.closed = true // so End leaves the connection open, as when the server has not noticed its loss
	err = pool.End(t.Context(), s, Ending{})
	s.closed = false
	if err != nil {
		t.Fatal(err)
	}
	if _, err := s.Exec(t.Context(), "PRINT 'here'"); err == nil {
		t.Error("the session is still on the server")
	}
}
