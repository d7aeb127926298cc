package sqlserver

import (
	"errors"
	"fmt"
)

// errHungUp marks a TLS handshake that the server ended without a reason. One
// that cannot agree with the client does that, and so does one that is going down.
var errHungUp = errors.New("hung up during the TLS handshake")

// explainHandshake finds the cause of a failed handshake. None passes by waiting.
func explainHandshake(dsn DSN, err error) error {
	failed := func(advice string) error {
		return fmt.Errorf("cannot set up encryption with %s (%w); %s", dsn.Address(), err, advice)
	}
	hungUp := func(advice string) error {
		return fmt.Errorf("%s %w (%w); %s", dsn.Address(), errHungUp, err, advice)
	}
	const allowSHA1 = "Give the server a newer certificate, or allow SHA-1 by setting GODEBUG=tlssha1=1 in maintd's environment"
	strict := dsn.params["encrypt"] == "strict"
	switch {
	case says(err, "longer than buffer size"):
		return failed("remove packet size from the DSN, since the handshake needs packets of 4096 bytes")
	case says(err, "protocol version", "supported versions"):
		return failed("the server has no version of TLS that is allowed here. Enable TLS 1.2 on it, or lower the DSN's tlsmin")
	case says(err, "signature algorithm"):
		return failed("the server may be signing with SHA-1. " + allowSHA1)
	case says(err, "x509:", "certificate"):
		acceptAny := ", or trustservercertificate=true to accept any"
		if strict {
			acceptAny = "; encrypt=strict accepts no other"
		}
		return fmt.Errorf("the certificate of %s is not trusted (%w); add to the DSN certificate=CA.pem to trust its issuer, "+
			"servercertificate=SERVER.pem to pin it%s", dsn.Address(), err, acceptAny)
	case says(err, "tls: "):
		return failed("see docs/connections.md, and the server's error log")
	case strict:
		return hungUp("encrypt=strict needs SQL Server 2022 or later with a certificate; for an older server, write encrypt=true")
	}
	return hungUp("its certificate may be signed with SHA-1, as the one that SQL Server 2016 makes for itself is. " + allowSHA1)
}
