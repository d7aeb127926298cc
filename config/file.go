package config

import (
	"time"

	"github.com/maintd/maintd/calendar"
	"github.com/maintd/maintd/notify"
	"github.com/maintd/maintd/value"
)

// The types here are the file's keys. Their tags drive both the decoder and the
// JSON Schema: see field.

type file struct {
	State     string                    `yaml:"state" help:"The state directory. Default: the user's state directory."`
	History   value.Duration            `yaml:"history" help:"How long runs are kept. Default 90d."`
	Timezone  calendar.Zone             `yaml:"timezone" help:"The time zone of windows and schedules that name none. Default: this machine's."`
	Defaults  defaults                  `yaml:"defaults" help:"Settings for every server, job or task that does not give its own."`
	Groups    map[string]groupSettings  `yaml:"groups" help:"Named sets of servers, and the settings that they share."`
	Servers   map[string]serverSettings `yaml:"servers" help:"The SQL Server instances, by name."`
	Limits    map[string]Limit          `yaml:"limits" help:"Named limits across servers that share a host or storage."`
	Windows   map[string]windowSettings `yaml:"windows" help:"Maintenance windows, by name."`
	Jobs      map[string]jobEntry       `yaml:"jobs" help:"The jobs, by name."`
	MaxAge    MaxAge                    `yaml:"max_age" off:"true" help:"How old backups and checks may be, on servers that do not say."`
	Notify    map[string]notify.Target  `yaml:"notify" help:"Receivers of notifications, by name."`
	Heartbeat *notify.Heartbeat         `yaml:"heartbeat" help:"A dead-man monitor that the daemon calls while it lives."`
	Listen    string                    `yaml:"listen" help:"The address of the dashboard and metrics, such as 127.0.0.1:9750. Default: off."`
	TokenEnv  string                    `yaml:"token_env" help:"The environment variable that holds the dashboard's token."`
	TokenFile string                    `yaml:"token_file" help:"The file that holds the dashboard's token."`
	Log       Log                       `yaml:"log" help:"The daemon's log."`
}

type defaults struct {
	Server  serverSettings `yaml:"server" help:"Settings for every server."`
	Job     jobSettings    `yaml:"job" help:"Settings for every job."`
	Options taskOptions    `yaml:"options" help:"Options for every job of a task, by the task's name."`
}

type serverSettings struct {
	DSN           string   `yaml:"dsn" help:"Where the server is and how to log in, such as sqlserver://maintd@{host}:1433."`
	Host          string   `yaml:"host" help:"What {host} stands for in the DSN. Default: the server's name."`
	PasswordEnv   string   `yaml:"password_env" help:"The environment variable that holds the password."`
	PasswordFile  string   `yaml:"password_file" help:"The file that holds the password. {name} stands for the server's name."`
	MaxReaders    int      `yaml:"max_readers" min:"1" max:"256" help:"Most maintenance statements at once. Default 4."`
	MaxCores      int      `yaml:"max_cores" min:"0" help:"Most cores that they use together. Default 0: all that the server has."`
	MaxBackups    int      `yaml:"max_backups" min:"1" max:"256" help:"Most full and differential backups at once. Default 2."`
	MaxLogBackups int      `yaml:"max_log_backups" min:"1" max:"256" help:"Most log backups at once. Default 4."`
	Limits        []string `yaml:"limits" commas:"true" help:"The named limits that this server shares with others."`
	MaxAge        MaxAge   `yaml:"max_age" off:"true" help:"How old its backups and checks may be."`
	Enabled       bool     `yaml:"enabled" help:"Set to false to leave the server alone."`
}

type groupSettings struct {
	Servers        []string `yaml:"servers" commas:"true" help:"The members. One needs no entry under servers if the group says all about it."`
	serverSettings `yaml:",inline"`
}

type windowSettings struct {
	Timezone      calendar.Zone `yaml:"timezone" help:"An IANA name such as Europe/Berlin. Default: the top-level timezone."`
	hoursSettings `yaml:",inline"`
	Spans         []hoursSettings  `yaml:"spans" help:"More openings, each with its own days, from and to."`
	Blackout      []calendar.Dates `yaml:"blackout" help:"Dates that are closed all day: 2027-12-24, 12-24 for every year, or FIRST..LAST."`
	MaxReaders    int              `yaml:"max_readers" min:"1" max:"256" help:"Most maintenance statements at once on a server, for jobs in this window."`
}

type hoursSettings struct {
	Days []calendar.Days `yaml:"days" help:"The days on which it opens: mon, fri-sun, weekdays, weekends. Default: every day."`
	From calendar.Clock  `yaml:"from" help:"When it opens, such as 22:00. Without from and to it is open all day."`
	To   calendar.Clock  `yaml:"to" help:"When it closes: on the next day, unless this is later than from."`
}

// jobSettings can be given as defaults, by a job, and by its overrides.
type jobSettings struct {
	Schedule  []calendar.Rule  `yaml:"schedule" off:"true" help:"When the daemon starts it: a cron line such as '0 22 * * mon-fri', or a list of them."`
	Timezone  calendar.Zone    `yaml:"timezone" help:"The schedule's time zone. Default: the window's, else the top-level timezone."`
	Window    string           `yaml:"window" off:"true" help:"The name of the window that it works in, or none."`
	TimeLimit value.Duration   `yaml:"time_limit" off:"true" help:"How long a run may last."`
	OnClose   string           `yaml:"on_close" oneof:"cancel finish" help:"What becomes of running steps when time is up. Default: finish for backups and whole-database checks, else cancel."`
	OnPoison  string           `yaml:"on_poison" oneof:"quarantine disable_queue" help:"What follows a step's fifth failed delivery. Default quarantine: all other work goes on."`
	Priority  int              `yaml:"priority" min:"1" max:"10" help:"Which job gets a free reader; higher goes first. Default 5."`
	Guards    guardSettings    `yaml:"guards" off:"true" help:"When to hold new steps back. Backups are never held."`
	Heartbeat *notify.Endpoint `yaml:"heartbeat" off:"true" help:"A dead-man monitor to call after each success."`
	Enabled   bool             `yaml:"enabled" help:"Set to false to keep the daemon from starting it."`
}

type guardSettings struct {
	Blocking    value.Duration `yaml:"blocking" off:"true" help:"Cancel a step that blocks a user's query for this long. Default 30s."`
	LogPercent  float64        `yaml:"log_percent" off:"true" min:"0" max:"100" help:"Hold steps while the transaction log is this near its limit. Default 80."`
	SendQueueMB int64          `yaml:"send_queue_mb" off:"true" min:"0" help:"Hold steps while a replica's send queue is larger. Default 1024."`
	RedoQueueMB int64          `yaml:"redo_queue_mb" off:"true" min:"0" help:"Hold steps while a replica's redo queue is larger. Default 1024."`
}

type jobEntry struct {
	Server      []string `yaml:"server" commas:"true" help:"Servers, groups or all; a leading minus leaves one out. Not needed if there is one server."`
	Task        string   `yaml:"task" help:"What to do."`
	Databases   []string `yaml:"databases" commas:"true" help:"user, system, all, names, % patterns or ag:GROUP; a leading minus excludes. Default: all for full backups and checkdb, else user."`
	Options     options  `yaml:"options" help:"The task's options."`
	After       []After  `yaml:"after" commas:"true" help:"Start it when one of these jobs succeeds on the same server."`
	jobSettings `yaml:",inline"`
	Overrides   []override `yaml:"overrides" help:"Other settings for some servers or databases. Later ones win."`
}

type override struct {
	Server      []string `yaml:"server" commas:"true" help:"The servers or groups that it is for. Default: all of the job's."`
	Databases   []string `yaml:"databases" commas:"true" help:"The databases that it is for. It may then set only options, window and enabled."`
	Options     options  `yaml:"options" help:"Options to lay over the job's."`
	jobSettings `yaml:",inline"`
}

// options and taskOptions are decoded later, into the struct of the task concerned.
type (
	options     struct{}
	taskOptions map[string]options
)

const (
	maxReaders = 256
	day        = value.Duration(24 * time.Hour)
)

var (
	defaultMaxAge = MaxAge{Full: 8 * day, Diff: 2 * day, Log: value.Duration(2 * time.Hour), Check: 15 * day}
	defaultServer = serverSettings{MaxReaders: 4, MaxBackups: 2, MaxLogBackups: 4, MaxAge: defaultMaxAge, Enabled: true}
	defaultJob    = jobSettings{
		Priority: 5, Enabled: true,
		Guards: guardSettings{Blocking: value.Duration(30 * time.Second), LogPercent: 80, SendQueueMB: 1024, RedoQueueMB: 1024},
	}
	defaultFile = file{
		History: value.Duration(DefaultHistory), Timezone: calendar.Zone{Location: time.Local}, MaxAge: defaultMaxAge,
		Defaults: defaults{Job: defaultJob}, Log: Log{Level: "info", MaxSizeMB: 50, MaxFiles: 10},
	}
)
