package service

import "cmp"

// PasswordVariable holds the password of a Windows service's account.
const PasswordVariable = "MAINTD_SERVICE_PASSWORD"

// Windows is a daemon that the Windows service manager looks after.
type Windows struct {
	Name string
	// Account is empty for the service's own virtual account.
	Account string
}

// RunsAs is the service's account.
func (s Windows) RunsAs() string { return cmp.Or(s.Account, `NT SERVICE\`+s.Name) }
