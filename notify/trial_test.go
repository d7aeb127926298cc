package notify

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/maintd/maintd/value"
)

func TestATrialPassesEveryFilterInEveryFormat(t *testing.T) {
	r := receive(t, 200)
	s, e := serveMail(t, "starttls")
	targets := map[string]Target{"mail": {Email: e, Events: value.List{"poison"}}}
	for _, format := range []string{"json", "slack", "teams"} {
		target := hook(r.url, format)
		target.Events, target.Jobs = value.List{"corruption"}, value.List{"other"}
		targets[format] = target
	}
	got := fmt.Sprint(validated(t, ownConfig, targets).Try(t.Context()))
	if want := "[{json <nil> } {mail dba@example.com <nil> } {slack <nil> } {teams <nil> }]"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	posts := strings.Join(r.got(), "\n")
	for _, want := range []string{`"event":"test"`, `"blocks"`, "AdaptiveCard"} {
		if !strings.Contains(posts, want) {
			t.Errorf("no %s in %s", want, posts)
		}
	}
	if mail := <-s.mails; !strings.Contains(mail, "[maintd] test") {
		t.Error(mail)
	}
}

func TestAFailedTrialHasItsNextStepAndNoSecret(t *testing.T) {
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	echoes := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		_, _ = io.WriteString(conn, "POST "+r.RequestURI+" HTTP/1.1\r\n\r\n")
	}))
	defer echoes.Close()
	t.Setenv("WRONG_PASSWORD", "s3cr3t2")
	mail := func(mode string, change func(*Email)) Target {
		_, e := serveMail(t, mode)
		change(e)
		return Target{Email: e}
	}
	targets := map[string]Target{
		"copy the whole URL":       hook(receive(t, 404).url, "json"),
		"set format":               hook(receive(t, 400).url, "json"),
		"redirects":                hook(receive(t, 302).url, "json"),
		"try again later":          hook(receive(t, 503).url, "json"),
		"trusts the issuer":        hook(untrusted.URL+secretPath, "json"),
		"host and port":            hook(echoes.URL+secretPath, "json"),
		"set the variable":         {Webhook: &Webhook{Endpoint: Endpoint{URLEnv: "MAINTD_NOT_SET"}}},
		"correct that":             {Webhook: &Webhook{Endpoint: Endpoint{URLEnv: "WRONG_PASSWORD"}}},
		"check user, its password": mail("starttls", func(e *Email) { e.PasswordEnv = "WRONG_PASSWORD" }),
		"ca_file":                  mail("starttls", func(e *Email) { e.CAFile = "" }),
		"port and tls":             mail("none", func(e *Email) { e.TLS = "starttls" }),
		"check from and to":        mail("none", func(e *Email) { e.To[0] = "nobody@example.com" }),
		"busy or down":             mail("none", func(e *Email) { e.To[0] = "busy@example.com" }),
	}
	sentLogin := base64.StdEncoding.EncodeToString([]byte("\x00maintd\x00s3cr3t2"))
	for want, target := range targets {
		trial := validated(t, ownConfig, map[string]Target{"ops": target}).Try(t.Context())[0]
		shown := fmt.Sprint(trial)
		if trial.Err == nil || !strings.Contains(trial.Advice, want) || strings.Contains(shown, "s3cr3t") || strings.Contains(shown, sentLogin) {
			t.Errorf("want %q and no secret: %s", want, shown)
		}
	}
}

func TestMuteReceiversShareOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := client.Transport
		defer func() { client.Transport = network }()
		client.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			ours, _ := net.Pipe()
			return ours, nil
		}}
		mute, began := hook("http://mute.invalid/", "json"), time.Now()
		trials := validated(t, ownConfig, map[string]Target{"a": mute, "b": mute, "c": mute}).Try(t.Context())
		if waited := time.Since(began); waited != attemptTimeout || strings.Count(fmt.Sprint(trials), "no answer within 30s") != 3 {
			t.Errorf("after %s: %v", waited, trials)
		}
	})
}
