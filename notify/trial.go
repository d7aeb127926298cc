package notify

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// Test is the kind of a message that only shows whether its receiver can be reached. No filter applies to it.
const Test Kind = "test"

// Trial is the outcome of a test message to one webhook or one e-mail address.
type Trial struct {
	Receiver string
	// Err is nil if the receiver took the message. Otherwise Advice is the next step.
	Err    error
	Advice string
}

// Try sends a test message to every receiver at once, and waits one attempt's
// time at most. It uses no queue, so nothing is stored or tried again.
func (r Receivers) Try(ctx context.Context) []Trial {
	host, _ := os.Hostname()
	event := Event{
		Kind: Test, Time: time.Now(), Summary: "this receiver hears from maintd",
		Details: []string{"Sent by maintd doctor --notify on " + host + ". Nothing is wrong."},
	}.plain()
	var deliveries []delivery
	for _, name := range slices.Sorted(maps.Keys(r.Targets)) {
		for _, recipient := range r.Targets[name].recipients() {
			deliveries = append(deliveries, delivery{ID: rand.Text(), Target: name, Recipient: recipient, Event: event})
		}
	}
	trials := make([]Trial, len(deliveries))
	var sending sync.WaitGroup
	for i, d := range deliveries {
		sending.Go(func() {
			target := r.Targets[d.Target]
			err := withTimeLimit(ctx, func(ctx context.Context) error { return target.send(ctx, r.readSecret, d) })
			trials[i] = Trial{Receiver: d.receiver(), Err: err}
			if err != nil {
				trials[i].Advice = target.advice(err)
			}
		})
	}
	sending.Wait()
	return trials
}

func (t Target) advice(err error) string {
	switch {
	case isMissing(err):
		return "set the variable or write the file, both here and for the daemon"
	case t.Ready() != nil:
		return "correct that, both here and for the daemon"
	case t.Webhook != nil:
		return webhookAdvice(err)
	}
	return mailAdvice(err)
}

const tryLater = "the receiver may be busy or down; try again later"

func untrusted(err error) bool {
	_, is := errors.AsType[*tls.CertificateVerificationError](err)
	return is
}

func webhookAdvice(err error) string {
	answer, answered := errors.AsType[httpAnswer](err)
	switch {
	case untrusted(err):
		return "check the URL's host, and that this machine trusts the issuer of its certificate"
	case !answered:
		return "check the URL's host and port, the firewalls between, and HTTPS_PROXY if this machine needs a proxy"
	case answer.passing():
		return tryLater
	case answer.status/100 == 3:
		return "give the URL that it redirects to, since redirects are not followed"
	case slices.Contains([]int{http.StatusBadRequest, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity}, answer.status):
		return "set format to what the receiver takes: json, slack or teams"
	}
	return "copy the whole URL from the receiver again; it may have been revoked"
}

func mailAdvice(err error) string {
	switch code := smtpCode(err); {
	case untrusted(err):
		return "give the issuer's certificate in ca_file, and check that host is the name in the server's"
	case code/100 == 4:
		return tryLater
	case code/10 == 53, strings.Contains(err.Error(), "SMTP AUTH"):
		return "check user, its password and auth, and that the account may send by SMTP"
	case code != 0:
		return "check from and to, and that the server relays mail for this machine"
	}
	return "check that host, port and tls fit the mail server, and the firewalls between"
}
