//go:build !windows

package main

import "context"

func (*app) service(context.Context, string, serviceFlags) error {
	return usagef("`maintd service` is for Windows; here, use the systemd unit deploy/maintd.service, or run `maintd daemon` under any supervisor")
}
