package notify

import (
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// Target is one receiver of notifications.
type Target struct {
	Webhook *Webhook   `yaml:"webhook,omitempty" help:"Post each event to a URL."`
	Email   *Email     `yaml:"email,omitempty" help:"Send each event as an e-mail."`
	Events  value.List `yaml:"events,omitempty" help:"Which of failure, poison, unfinished, missed, corruption and backup_overdue to send. Default: all."`
	Jobs    value.List `yaml:"jobs,omitempty" help:"Leave out the events of other jobs than these. Default: every job."`
}

// Endpoint is a URL that is a secret, since whoever has it can post to it.
type Endpoint struct {
	URL     string `yaml:"url,omitempty" help:"The URL. It is a secret: prefer url_env or url_file."`
	URLEnv  string `yaml:"url_env,omitempty" help:"The environment variable that holds the URL."`
	URLFile string `yaml:"url_file,omitempty" help:"The file that holds the URL."`
}

// Webhook is a receiver of HTTP posts.
type Webhook struct {
	Endpoint `yaml:",inline"`
	Format   string `yaml:"format,omitempty" help:"The shape of the body: json (default), slack or teams."`
}

// Heartbeat is a dead-man monitor that expects to hear from the daemon.
type Heartbeat struct {
	Endpoint `yaml:",inline"`
	Every    value.Duration `yaml:"every,omitempty" help:"How often to call the URL. Default: 5m."`
}

// Email is a mail server and the addresses to write to.
type Email struct {
	Host         string     `yaml:"host" help:"The mail server's name or IP address."`
	Port         int        `yaml:"port,omitempty" help:"Default: 587, or 465 with tls: implicit, or 25 with tls: none."`
	TLS          string     `yaml:"tls,omitempty" help:"starttls (default), implicit or none. The certificate is always verified."`
	CAFile       string     `yaml:"ca_file,omitempty" help:"A PEM file of the certificates to trust in place of the system's."`
	Auth         string     `yaml:"auth,omitempty" help:"How to log in when a user is given: auto (default), plain, login, cram-md5, scram-sha-256 or ntlm."`
	User         string     `yaml:"user,omitempty" help:"The login name. Default: do not log in."`
	PasswordEnv  string     `yaml:"password_env,omitempty" help:"The environment variable that holds the password."`
	PasswordFile string     `yaml:"password_file,omitempty" help:"The file that holds the password."`
	From         string     `yaml:"from" help:"The sender's address."`
	To           value.List `yaml:"to" help:"The recipients' addresses."`
}

// Validate fills in the defaults and returns every tasks.OptionError, joined.
// Relative paths are relative to dir. It reads no secret: see Ready.
func (t *Target) Validate(dir string) error {
	return tasks.Check(func(p tasks.Problems) {
		switch {
		case (t.Webhook == nil) == (t.Email == nil):
			p.Addf("webhook", "give either webhook or email; for both, write two targets")
		case t.Webhook != nil:
			t.Webhook.check(p.Within("webhook"), dir)
			choose(p, "webhook.format", &t.Webhook.Format, "json", "slack", "teams")
		default:
			t.Email.check(p, dir)
		}
		for i := range t.Events {
			t.Events[i] = strings.ToLower(t.Events[i])
			if !slices.Contains(kinds, Kind(t.Events[i])) {
				p.Addf(fmt.Sprint("events.", i), "%q is not one of %v", t.Events[i], kinds)
			}
		}
	})
}

// Validate is as for a Target.
func (e *Endpoint) Validate(dir string) error {
	return tasks.Check(func(p tasks.Problems) { e.check(p, dir) })
}

// Validate is as for a Target.
func (h *Heartbeat) Validate(dir string) error {
	return tasks.Check(func(p tasks.Problems) {
		h.check(p, dir)
		if h.Every == 0 {
			h.Every = value.Duration(5 * time.Minute)
		}
		if time.Duration(h.Every) < time.Second {
			p.Addf("every", "must be at least 1s")
		}
	})
}

func (e *Endpoint) check(p tasks.Problems, dir string) {
	if strings.Contains(e.URLEnv+e.URLFile, "://") { // it would be shown as a missing variable or file
		p.Addf("url", "url_env and url_file say where the URL is kept; put the URL itself in url")
	}
	e.URLFile = value.Path(dir, e.URLFile)
	if given(e.URL, e.URLEnv, e.URLFile) != 1 {
		p.Addf("url", "give one of url, url_env and url_file")
	} else if _, err := parseURL(e.URL); e.URL != "" && err != nil {
		p.Addf("url", "%v", err)
	}
}

func (e *Email) check(p tasks.Problems, dir string) {
	e.PasswordFile = value.Path(dir, e.PasswordFile)
	e.CAFile = value.Path(dir, e.CAFile)
	if e.Host == "" || strings.ContainsAny(e.Host, ":/@ ") && net.ParseIP(e.Host) == nil {
		p.Addf("email.host", "give the mail server's name or IP address alone; its port goes in port")
	}
	if e.TLS == "" && e.Port == defaultPorts["implicit"] {
		e.TLS = "implicit"
	}
	choose(p, "email.tls", &e.TLS, "starttls", "implicit", "none")
	if e.Port == 0 {
		e.Port = defaultPorts[e.TLS]
	} else if e.Port < 0 || e.Port > 65535 {
		p.Addf("email.port", "%d is not between 1 and 65535", e.Port)
	}
	switch passwords := given(e.PasswordEnv, e.PasswordFile); {
	case e.User == "" && (passwords > 0 || e.Auth != "" && e.Auth != "auto"):
		p.Addf("email.user", "is needed to log in")
	case e.User != "" && passwords != 1:
		p.Addf("email.user", "give one of password_env and password_file with it")
	case e.User != "" && e.TLS == "none":
		p.Addf("email.tls", "a login is never sent unencrypted; use starttls or implicit, or remove user")
	}
	choose(p, "email.auth", &e.Auth, "auto", "plain", "login", "cram-md5", "scram-sha-256", "ntlm")
	checkAddress(p, "email.from", e.From)
	if len(e.To) == 0 {
		p.Addf("email.to", "give at least one address")
	}
	for i, to := range e.To {
		checkAddress(p, fmt.Sprint("email.to.", i), to)
	}
}

var defaultPorts = map[string]int{"starttls": 587, "implicit": 465, "none": 25}

// parseURL never quotes the text.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("the URL is not valid; write it like https://host/path")
	}
	return u, nil
}

func given(texts ...string) int {
	return len(slices.DeleteFunc(texts, func(text string) bool { return text == "" }))
}

// choose checks an option against its choices, of which the first is the default.
func choose(p tasks.Problems, option string, text *string, choices ...string) {
	*text = strings.ToLower(*text)
	if *text == "" {
		*text = choices[0]
	} else if !slices.Contains(choices, *text) {
		p.Addf(option, "%q is not one of %v", *text, choices)
	}
}

func checkAddress(p tasks.Problems, option, text string) {
	if _, err := mail.ParseAddress(text); err != nil {
		p.Addf(option, "%q is not one e-mail address; write it like dba@example.com, and several as a list", text)
	}
}
