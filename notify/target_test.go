package notify

import (
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func load(t *testing.T, text string) (target Target, err error) {
	t.Helper()
	must(t, yaml.Load([]byte(text), &target, yaml.WithKnownFields()))
	return target, target.Validate("conf")
}

const addresses = "from: a@example.com, to: b@example.com"

func TestBadTargets(t *testing.T) {
	for text, want := range map[string]string{
		"events: failure":                                                           "webhook: give either",
		"webhook: {}":                                                               "webhook.url: give one of",
		"webhook: {url_env: A, url_file: b}":                                        "webhook.url: give one of",
		"webhook: {url: example.com/s3cr3t}":                                        "webhook.url: the URL is not valid",
		"webhook: {url_env: 'https://example.com/s3cr3t'}":                          "put the URL itself in url",
		"webhook: {url_env: A, format: irc}":                                        "webhook.format",
		"{webhook: {url_env: A}, events: [poison, failed]}":                         `events.1: "failed"`,
		"email: {host: 'mx:25', " + addresses + "}":                                 "email.host",
		"email: {host: mx, port: 70000, " + addresses + "}":                         "email.port",
		"email: {host: mx, user: u, " + addresses + "}":                             "password_env",
		"email: {host: mx, auth: plain, " + addresses + "}":                         "email.user: is needed",
		"email: {host: mx, from: a@example.com}":                                    "email.to",
		`email: {host: mx, from: "a@example.com\r\nBcc: b"}`:                        "email.from",
		"email: {host: mx, to: 'a@example.com, b@example.com'}":                     "email.to.0",
		"email: {host: mx, tls: none, user: u, password_env: P, " + addresses + "}": "never sent unencrypted",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestMailDefaults(t *testing.T) {
	for options, want := range map[string]Email{
		"":               {TLS: "starttls", Port: 587},
		"port: 465,":     {TLS: "implicit", Port: 465},
		"tls: Implicit,": {TLS: "implicit", Port: 465},
		"tls: none,":     {TLS: "none", Port: 25},
	} {
		target, err := load(t, "email: {host: mx, ca_file: ca.pem, "+options+addresses+"}")
		if e := target.Email; err != nil || e.TLS != want.TLS || e.Port != want.Port || e.CAFile != filepath.Join("conf", "ca.pem") {
			t.Errorf("%s: %+v, %v", options, e, err)
		}
	}
}
