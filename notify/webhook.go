package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/maintd/maintd/value"
)

// The client keeps no connection between deliveries. It follows no redirect,
// which would turn a post into an empty GET that seems to succeed.
var client = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (e Endpoint) resolve(read secretReader) (*url.URL, error) {
	if e.URL != "" {
		return parseURL(e.URL)
	}
	text, err := read(e.URLEnv, e.URLFile)
	if err != nil {
		return nil, err
	}
	return parseURL(text)
}

// Ready reads the URL, and sends nothing.
func (e Endpoint) Ready() error {
	_, err := e.resolve(value.ReadSecret)
	return err
}

// call sends one request. Its errors name only the host, and leave out the
// answer's body, which often repeats the path.
func (e Endpoint) call(ctx context.Context, read secretReader, method string, body []byte) error {
	u, err := e.resolve(read)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(body))
	if err != nil {
		return withoutURL(u, err)
	}
	request.Header.Set("User-Agent", "maintd")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if err != nil {
		return withoutURL(u, err)
	}
	response.Body.Close()
	switch answer := (httpAnswer{u.Host, response.StatusCode}); {
	case answer.status/100 == 2:
		return nil
	case answer.passing():
		return answer
	default:
		return refusal{fmt.Errorf("%w; check the URL and its format", answer)}
	}
}

// httpAnswer is the status of a request that was not taken.
type httpAnswer struct {
	host   string
	status int
}

func (a httpAnswer) Error() string {
	return fmt.Sprintf("%s answered %d %s", a.host, a.status, http.StatusText(a.status))
}

func (a httpAnswer) passing() bool {
	return a.status >= 500 || a.status == http.StatusRequestTimeout || a.status == http.StatusTooManyRequests
}

// quotesAnswer matches the errors in which net/http repeats what the receiver sent.
var quotesAnswer = regexp.MustCompile(`malformed|Location header`)

func withoutURL(u *url.URL, err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	if quotesAnswer.MatchString(err.Error()) {
		return fmt.Errorf("the answer of %s is not valid HTTP", u.Host)
	}
	return fmt.Errorf("cannot reach %s: %w", u.Host, err)
}

func (w Webhook) send(ctx context.Context, read secretReader, id string, event Event) error {
	var body []byte
	var err error
	switch w.Format {
	case "slack":
		body, err = json.Marshal(slackMessage(event))
	case "teams":
		body, err = json.Marshal(teamsMessage(event))
	default:
		body, err = json.Marshal(struct {
			ID string `json:"id"`
			Event
		}{id, event})
	}
	if err != nil {
		return err
	}
	return w.call(ctx, read, http.MethodPost, body)
}

// object is a piece of another service's JSON.
type object = map[string]any

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackMessage uses plain_text, in which nothing is a mention, a link or markup.
func slackMessage(event Event) object {
	var blocks []object
	for _, text := range append([]string{event.title()}, event.lines()...) {
		body := object{"type": "plain_text", "emoji": false, "text": slackEscaper.Replace(text)}
		blocks = append(blocks, object{"type": "section", "text": body})
	}
	return object{"text": slackEscaper.Replace(event.title()), "mrkdwn": false, "unfurl_links": false, "blocks": blocks}
}

// teamsMessage is an Adaptive Card of text runs, since a TextBlock would read Markdown.
func teamsMessage(event Event) object {
	paragraph := func(text, weight string) object {
		return object{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": text, "weight": weight}}}
	}
	body := []object{paragraph(event.title(), "Bolder")}
	for _, text := range event.lines() {
		body = append(body, paragraph(text, "Default"))
	}
	return object{"type": "message", "attachments": []object{{
		"contentType": "application/vnd.microsoft.card.adaptive",
		"content":     object{"type": "AdaptiveCard", "version": "1.2", "body": body},
	}}}
}
