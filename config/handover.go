package config

import (
	"time"

	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/tasks"
)

// Handover is a whole config in a form that another process can be handed. Like
// a Request it holds secrets, and is never stored or logged. It is zero for no config.
type Handover struct {
	Source    Source              `json:"source,omitzero"`
	Passwords map[string]Password `json:"passwords,omitempty"`
	Secrets   notify.Secrets      `json:"secrets,omitempty"`
	Token     Password            `json:"token,omitzero"`
	// Zone is the name of the sender's local time zone.
	Zone string `json:"zone,omitempty"`
}

// Password is the outcome of reading a password or token.
type Password struct {
	Text  string `json:"text,omitempty"`
	Error string `json:"error,omitempty"`
}

// Hand reads the config's secrets in this process's environment.
func (c *Config) Hand() Handover {
	h := Handover{
		Source: c.Source, Zone: time.Local.String(),
		Passwords: map[string]Password{}, Secrets: readSecrets(c.Jobs), Token: c.Token.hand(),
	}
	readPasswords(h.Passwords, c.Servers...)
	for _, target := range c.Notify {
		h.Secrets.AddTarget(target)
	}
	if c.Heartbeat != nil {
		h.Secrets.AddEndpoint(c.Heartbeat.Endpoint)
	}
	return h
}

// Parse returns the config, with the secrets that came with it.
func (h Handover) Parse(definitions []tasks.Definition) (*Config, error) {
	if h.Source.Path == "" {
		return &Config{}, nil
	}
	l := newLoader(h.Source, definitions)
	l.handed = h.Passwords
	l.load()
	c, err := l.finish()
	if err != nil {
		return nil, err
	}
	// The jobs' receivers stay unhanded, so that they follow the config that is in force.
	c.handed = &h
	c.Token.handed = &h.Token
	return c, c.setLocalZone(h.Zone)
}

// Supply gives a job that was built again from the same file the secrets that
// could be read. It leaves any other job as it is.
func (h Handover) Supply(j Job) Job {
	if j.Spec.Path != h.Source.Path {
		return j
	}
	j.Receivers = j.Receivers.Handed(h.Secrets)
	if j.Spec.DSN == "" && h.Passwords[j.Server.Name].Error == "" {
		j.Server = j.Server.withPassword(h.Passwords)
	}
	return j
}

func (s Secret) hand() Password {
	text, err := s.Read()
	if err != nil {
		return Password{Error: err.Error()}
	}
	return Password{Text: text}
}

// readPasswords adds those that are not there yet, by server.
func readPasswords(passwords map[string]Password, servers ...Server) {
	for _, server := range servers {
		if _, done := passwords[server.Name]; !done {
			passwords[server.Name] = server.password.hand()
		}
	}
}

// readSecrets reads those of the jobs' receivers and heartbeats.
func readSecrets(jobs []Job) notify.Secrets {
	secrets := notify.Secrets{}
	for _, job := range jobs {
		for _, target := range job.Receivers.Targets {
			secrets.AddTarget(target)
		}
		if job.Heartbeat != nil {
			secrets.AddEndpoint(*job.Heartbeat)
		}
	}
	return secrets
}
