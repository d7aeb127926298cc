package config

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/tasks"
	"github.com/maintd/maintd/value"
)

// AdHoc is what the command line says of a job. With a Task it is a whole job;
// without, its other fields override a configured one's where they are set.
type AdHoc struct {
	Task      string   `json:"task,omitempty"`
	Databases []string `json:"databases,omitempty"`
	// Set holds OPTION=VALUE pairs. Dots lead into nested options.
	Set       []string       `json:"set,omitempty"`
	Readers   int            `json:"readers,omitempty"`
	MaxCores  int            `json:"max_cores,omitempty"`
	TimeLimit value.Duration `json:"time_limit,omitempty"`
	// Dir is what a Task's relative paths start from: the caller's working directory.
	Dir string `json:"dir,omitempty"`
}

// Request asks for jobs in a form that another process can be handed. It holds
// secrets: it travels only over the private socket, and is never stored or logged.
type Request struct {
	// Source is the config. A Task with a DSN needs none.
	Source Source   `json:"source,omitzero"`
	Names  []string `json:"names,omitempty"`
	// Server narrows the jobs to one server or group, or is where a Task runs.
	Server string `json:"server,omitempty"`
	AdHoc  AdHoc  `json:"ad_hoc,omitzero"`
	// DSN stands in place of a configured server.
	DSN string `json:"dsn,omitempty"`
	// Passwords, by server, and the Secrets of the receivers are filled by ResolveSecrets.
	Passwords map[string]Password `json:"passwords,omitempty"`
	Secrets   notify.Secrets      `json:"secrets,omitempty"`
}

// Spec identifies a Job, and holds no secret.
type Spec struct {
	// Path is the config file, if there is one.
	Path   string `json:"path,omitempty"`
	Name   string `json:"name,omitempty"`
	Part   string `json:"part,omitempty"`
	Server string `json:"server,omitempty"`
	AdHoc  AdHoc  `json:"ad_hoc,omitzero"`
	// DSN is the one from the command line, without its password.
	DSN string `json:"dsn,omitempty"`
}

// Job builds the job again, from the config file as it is now. If it was run
// with --dsn, then dsn or else MAINTD_PASSWORD supplies the password.
func (s Spec) Job(dsn string, definitions []tasks.Definition) (Job, error) {
	r := Request{Server: s.Server, AdHoc: s.AdHoc, DSN: s.DSN}
	if dsn != "" {
		r.DSN = dsn
	}
	if s.Name != "" {
		r.Names = []string{s.Name}
	}
	var err error
	if s.Path != "" {
		r.Source, err = Read(s.Path)
		if err != nil {
			return Job{}, err
		}
	}
	jobs, err := r.Jobs(definitions)
	if err != nil {
		return Job{}, err
	}
	at := slices.IndexFunc(jobs, func(j Job) bool { return j.Part == s.Part })
	if at < 0 {
		return Job{}, fmt.Errorf("job %s no longer has databases in window %s; run it afresh", s.Name, s.Part)
	}
	return jobs[at], nil
}

// ResolveSecrets reads the passwords and URLs that the jobs need in this
// process's environment, so that whoever is handed the request need not. A
// password that cannot be read fails only that server's Connect.
func (r *Request) ResolveSecrets(definitions []tasks.Definition) error {
	r.Passwords = nil
	jobs, err := r.Jobs(definitions)
	if err != nil {
		return err
	}
	r.Passwords = map[string]Password{}
	r.Secrets = readSecrets(jobs)
	for _, job := range jobs {
		readPasswords(r.Passwords, job.Server)
		readPasswords(r.Passwords, job.Peers...)
	}
	return nil
}

// Jobs returns what the request asks for, a Job for each server and Part.
func (r Request) Jobs(definitions []tasks.Definition) ([]Job, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	c, names, err := r.load(definitions)
	if err != nil {
		return nil, err
	}
	jobs, err := c.Select(names, r.Server)
	if err == nil && r.DSN != "" {
		jobs, err = redirect(jobs, r.DSN)
	}
	if err != nil {
		return nil, err
	}
	for i := range jobs {
		r.apply(&jobs[i])
	}
	return jobs, nil
}

func (r Request) check() error {
	switch a := r.AdHoc; {
	case a.Task == "" && len(r.Names) == 0:
		return errors.New("name a job of the config, or give --dsn and --task")
	case a.Task != "" && len(r.Names) > 0:
		return errors.New("give a job's name or --task, not both")
	case a.Task != "" && r.DSN == "" && r.Server == "":
		return errors.New("--task needs --dsn, or --server with a server of the config")
	case r.Source.Path == "" && (a.Task == "" || r.Server != ""):
		return errors.New("the names of jobs and servers need a config; give one with -c FILE")
	case a.Readers < 0 || a.Readers > maxReaders:
		return fmt.Errorf("--readers must be from 1 to %d", maxReaders)
	case a.MaxCores < 0:
		return errors.New("--max-cores cannot be negative")
	}
	return nil
}

// apply sets what the command line says of a job's server and time.
func (r Request) apply(j *Job) {
	j.Spec.AdHoc = r.AdHoc
	if r.AdHoc.Task != "" {
		j.Spec.Name = ""
	}
	if r.Source.Path == "" || r.AdHoc.Task != "" && r.Server == "" {
		j.Spec.Server = "" // the DSN says it all
	}
	if r.AdHoc.Readers > 0 {
		j.Server.setReaders(j.Task.Profile().Queue.Policy().Limit, r.AdHoc.Readers)
	}
	if r.AdHoc.MaxCores > 0 {
		j.Server.MaxCores = r.AdHoc.MaxCores
	}
	if r.AdHoc.TimeLimit > 0 {
		j.TimeLimit = time.Duration(r.AdHoc.TimeLimit)
	}
	j.Server = j.Server.withPassword(r.Passwords)
	j.Receivers = j.Receivers.Handed(r.Secrets)
}

// digest is the same for the same databases and options, in whatever order.
func (a AdHoc) digest() string {
	options := map[string]string{}
	for _, pair := range a.Set {
		option, setting, _ := strings.Cut(pair, "=")
		options[strings.TrimSpace(option)] = setting
	}
	databases := slices.Compact(slices.Sorted(slices.Values(tasks.Split(a.Databases...))))
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", databases, options))
	return fmt.Sprintf("%x", sum[:3])
}
