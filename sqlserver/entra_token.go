package sqlserver

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

// renewAhead is how long before its end a token is replaced.
const renewAhead = 5 * time.Minute

// tokenPurpose is what a token was fetched for, and with. The server names the first two.
type tokenPurpose struct{ resource, authority, password string }

// keptToken lets many logins share one Entra ID token.
type keptToken struct {
	fetching slowMutex
	latest   atomic.Pointer[issuedToken]
}

type issuedToken struct {
	text    string
	purpose tokenPurpose
	expires time.Time
}

func newKeptToken() *keptToken { return &keptToken{fetching: make(slowMutex, 1)} }

// get fetches once for logins that come together. If a renewal fails, the old token serves while it lasts.
func (k *keptToken) get(ctx context.Context, purpose tokenPurpose, fetch func() (azcore.AccessToken, error)) (string, error) {
	if err := k.fetching.lock(ctx); err != nil {
		return "", err
	}
	defer k.fetching.unlock()
	kept := k.latest.Load()
	lasts := func(d time.Duration) bool {
		return kept != nil && kept.purpose == purpose && time.Until(kept.expires) > d
	}
	if lasts(renewAhead) {
		return kept.text, nil
	}
	token, err := fetch()
	switch {
	case err == nil:
		// Without its monotonic reading, the time counts the hours that this machine was suspended.
		k.latest.Store(&issuedToken{token.Token, purpose, token.ExpiresOn.Round(0)})
		return token.Token, nil
	case lasts(loginTimeout):
		return kept.text, nil
	}
	return "", err
}

// forget drops a token that the server has refused.
func (k *keptToken) forget() { k.latest.Store(nil) }
