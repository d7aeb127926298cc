package service

import (
	"io"
	"time"

	"github.com/rs/zerolog"
	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/maintd/maintd/config"
	"github.com/maintd/maintd/internal/control"
)

// daemonLog writes JSON lines.
type daemonLog struct {
	zerolog.Logger
	// file is nil for standard error.
	file *lumberjack.Logger
}

// openLog logs to the settings' file or else to stderr, and to each of the copies.
func openLog(settings config.Log, stderr io.Writer, copies ...io.Writer) (daemonLog, error) {
	level, err := zerolog.ParseLevel(settings.Level)
	if err != nil {
		return daemonLog{}, err
	}
	var log daemonLog
	out := zerolog.SyncWriter(stderr)
	if settings.File != "" {
		log.file = &lumberjack.Logger{Filename: settings.File, MaxSize: settings.MaxSizeMB, MaxBackups: settings.MaxFiles}
		if _, err := log.file.Write(nil); err != nil { // opens it now, while someone is looking
			return daemonLog{}, control.Usagef("cannot write the log: %w; check log.file in the config", err)
		}
		out = log.file
	}
	writers := zerolog.MultiLevelWriter(append(copies, out)...)
	log.Logger = zerolog.New(writers).Level(level).Hook(zerolog.HookFunc(addTime))
	return log, nil
}

func addTime(e *zerolog.Event, _ zerolog.Level, _ string) {
	e.Str("time", time.Now().Format("2006-01-02T15:04:05.000Z07:00"))
}

func (l daemonLog) close() {
	if l.file != nil {
		l.file.Close()
	}
}
