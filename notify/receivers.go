package notify

import (
	"errors"
	"fmt"

	"github.com/maintd/maintd/value"
)

// Receivers are whom one config file tells. Those of a job without a config are
// zero, and stand for the receivers of the state's owner.
type Receivers struct {
	// Config is the file's path. It keeps the targets of two configs apart.
	Config  string
	Targets map[string]Target

	// handed is set for the receivers of another process, which read the secrets.
	handed  bool
	secrets Secrets
	// unread is set if only Config is known.
	unread bool
}

// ReceiversIn stands for the receivers of a config file that has not been read.
func ReceiversIn(config string) Receivers { return Receivers{Config: config, unread: true} }

// Handed returns the receivers with the secrets that another process has read.
// They use no variable of this process, which may mean another receiver by it.
func (r Receivers) Handed(secrets Secrets) Receivers {
	r.handed = true
	r.secrets = secrets
	return r
}

// secretReader returns the secret in a variable or, if that name is empty, in a file.
type secretReader func(env, file string) (string, error)

// missing is the error of a config that lacks a delivery's target, or its secret.
type missing struct{ error }

func isMissing(err error) bool {
	_, is := errors.AsType[missing](err)
	return is
}

func (r Receivers) readSecret(env, file string) (string, error) {
	if secret, ok := r.secrets[secretKey(env, file)]; ok {
		return secret, nil
	}
	if r.handed && env != "" {
		return "", missing{fmt.Errorf("no maintd that was given %s has had the environment variable %s", r.Config, env)}
	}
	secret, err := value.ReadSecret(env, file)
	if err != nil {
		return "", missing{err}
	}
	return secret, nil
}

// Secrets are URLs and passwords, by where they were read. They are never stored or logged.
type Secrets map[string]string

func secretKey(env, file string) string {
	if env != "" {
		return "$" + env
	}
	return file
}

// AddTarget reads a target's secret. One that cannot be read is left out.
func (s Secrets) AddTarget(t Target) {
	if t.Webhook != nil {
		s.AddEndpoint(t.Webhook.Endpoint)
	} else {
		s.add(t.Email.PasswordEnv, t.Email.PasswordFile)
	}
}

// AddEndpoint is AddTarget for a heartbeat.
func (s Secrets) AddEndpoint(e Endpoint) { s.add(e.URLEnv, e.URLFile) }

func (s Secrets) add(env, file string) {
	key := secretKey(env, file)
	if _, done := s[key]; done || key == "" {
		return
	}
	if secret, err := value.ReadSecret(env, file); err == nil {
		s[key] = secret
	}
}
