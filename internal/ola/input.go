package ola

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/fleet"
	"github.com/maintd/maintd/internal/workspace"
	"github.com/maintd/maintd/value"
)

// Input says where the commands are.
type Input struct {
	// File is "-" for Stdin, or empty for the Agent jobs of the server at --dsn.
	File  string
	Stdin io.Reader
	// Timezone is that of the schedules; empty for the server's.
	Timezone string
}

// ImportFrom reads the commands and converts them. The server at --dsn, if there is one, supplies its settings.
func ImportFrom(ctx context.Context, w *workspace.Workspace, in Input) (result Result, err error) {
	var commands Commands
	if in.File != "" {
		commands, err = in.readFile()
		if err != nil {
			return Result{}, control.Usage(err)
		}
	}
	options := Options{Timezone: in.Timezone, Now: time.Now(), Tasks: w.Tasks}
	if w.DSN != "" {
		source, err := fleet.ReachDSN(ctx, w)
		if err != nil {
			return Result{}, err
		}
		defer source.Pool.Close()
		if in.File == "" {
			commands, err = ReadAgent(ctx, source.Pool)
			if err != nil {
				return Result{}, err
			}
		}
		options.Server, err = readSettings(ctx, source)
		if err != nil {
			return Result{}, err
		}
	}
	result, err = Import(commands, options)
	switch {
	case err != nil && in.File != "":
		err = control.Usagef("%s: %w", in.name(), err)
	case errors.Is(err, ErrNoCalls):
		const advice = "if something else starts them, save the commands in a file and import that"
		err = fmt.Errorf("%w in the Agent jobs of %s; %s", err, options.Server.Name, advice)
	}
	return result, err
}

func readSettings(ctx context.Context, source fleet.Contact) (*Server, error) {
	dsn, err := source.Connect()
	if err != nil {
		return nil, err
	}
	return ReadServer(ctx, source.Pool, dsn)
}

func (in Input) readFile() (Commands, error) {
	text, err := in.readText()
	if err != nil {
		return Commands{}, err
	}
	commands, err := ReadFile(text)
	if err != nil {
		return Commands{}, fmt.Errorf("%s: %w", in.name(), err)
	}
	return commands, nil
}

func (in Input) readText() (string, error) {
	if in.File == "-" {
		return value.ReadTextFrom(in.Stdin, in.name(), MaxBytes)
	}
	return value.ReadText(in.File, MaxBytes)
}

func (in Input) name() string {
	if in.File == "-" {
		return "standard input"
	}
	return in.File
}
