package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// guard decides who may see the pages.
type guard struct {
	loopback bool
	token    string // empty for none
}

func newGuard(address net.IP, token string) (guard, error) {
	if !address.IsLoopback() && token == "" {
		return guard{}, errors.New("other machines can reach this address, so it needs token_env or token_file")
	}
	return guard{address.IsLoopback(), token}, nil
}

// protect lets only reads through. /healthz needs no token: it tells nothing
// of the fleet, and a probe has nowhere safe to keep one.
func (g guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy+"; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		switch {
		case g.loopback && !namesLoopback(r.Host):
			http.Error(w, "on a loopback address, maintd answers only to localhost, 127.0.0.1 and [::1]", http.StatusForbidden)
		case r.URL.Path != "/healthz" && !g.admits(r):
			header.Set("WWW-Authenticate", `Basic realm="maintd", charset="UTF-8"`)
			http.Error(w, "give the token as the password, with any user name, or as a bearer token", http.StatusUnauthorized)
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			header.Set("Allow", "GET, HEAD")
			http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// namesLoopback keeps out a web site whose own name has been pointed at this machine.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name)
	return address.IsLoopback() || strings.EqualFold(name, "localhost")
}

func (g guard) admits(r *http.Request) bool {
	_, given, _ := r.BasicAuth()
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = token
	}
	// Digests are compared, so that the time taken tells nothing of the token's length either.
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(g.token))
	return g.token == "" || subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
