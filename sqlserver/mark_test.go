package sqlserver

import (
	"crypto/rand"
	"testing"
	"testing/synctest"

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

// A session that has only just logged in has no mark, like one whose mark a script has wiped.
func TestEndSparesANewSessionThatHasTheLostOnesID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := simtest.Start(t, simtest.Shop(), simulator.Options{})
		dsn := mustParse(t, server.DSN()+"&encrypt=disable")
		pool := NewPool(dsn, server)
		defer pool.Close()
		lost, err := pool.Get(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		server.GoAway()
		server.ComeBack()
		synctest.Wait()

		newcomer, err := login(t.Context(), dsn, server)
		if err != nil {
			t.Fatal(err)
		}
		defer newcomer.Close()
		newcomer.pool = pool
		if err := pool.End(t.Context(), lost, Ending{}); err != nil {
			t.Fatal(err)
		}
		if err := newcomer.Row(t.Context(), "SELECT @@SPID", &newcomer.ID); err != nil || newcomer.ID != lost.ID {
			t.Errorf("session %d, after the end of the lost session %d: %v", newcomer.ID, lost.ID, err)
		}
	})
}
