//go:build !windows

package service

import (
	"context"

	"github.com/maintd/maintd/internal/control"
	"github.com/maintd/maintd/internal/workspace"
)

var errNotWindows = control.Usagef("`maintd service` is for Windows; " +
	"here, use the systemd unit deploy/maintd.service, or run `maintd daemon` under any supervisor")

// Install works only on Windows.
func (Windows) Install(*workspace.Workspace) error { return errNotWindows }

// Control works only on Windows.
func (Windows) Control(string) error { return errNotWindows }

// Run works only on Windows.
func (Windows) Run(context.Context, *workspace.Workspace) error { return errNotWindows }
