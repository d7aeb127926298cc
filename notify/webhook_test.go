package notify

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"time"

	"github.com/maintd/maintd/value"
)

// awkward is an event about names that must stay text, and awkwardText is how it reads.
var (
	awkward = Event{
		Kind: BackupOverdue, Job: "=1+1", Server: "<!channel>", Run: 7, Time: time.Date(2026, 3, 1, 22, 0, 0, 0, time.UTC),
		Summary: "<script>alert(1)</script>\r\nBcc: x@example.com",
		Details: []string{"\x1b[2J\u202e\u009b", " ", ".", "[link](x) *größe* & 表"},
	}
	awkwardText = []string{
		`[maintd] backup overdue: <script>alert(1)</script>\r\nBcc: x@example.com`,
		"job =1+1, server <!channel>, run 7, 2026-03-01 22:00:00 +00:00",
		`\x1b[2J\u202e\u009b`, ".", "[link](x) *größe* & 表",
	}
)

// posted sends an event to a webhook, and returns the body as it came and decoded.
func posted[Body any](t *testing.T, format string, event Event) (raw string, body Body) {
	t.Helper()
	r := receive(t, 200)
	o := own(t, t.TempDir(), map[string]Target{"ops": hook(r.url, format)})
	o.queue(event)
	if o.Drain(t.Context()); len(r.got()) != 1 {
		t.Fatalf("%d posts", len(r.got()))
	}
	must(t, json.Unmarshal([]byte(r.got()[0]), &body))
	return r.got()[0], body
}

func TestJSONShape(t *testing.T) {
	raw, body := posted[struct{ ID string }](t, "json", awkward)
	want := `{"id":"` + body.ID + `","event":"backup_overdue","job":"=1+1","server":"\u003c!channel\u003e","run":7,"time":"2026-03-01T22:00:00Z",` +
		`"summary":"\u003cscript\u003ealert(1)\u003c/script\u003e\\r\\nBcc: x@example.com","details":["\\x1b[2J\\u202e\\u009b",".","[link](x) *größe* \u0026 表"]}`
	if raw != want || body.ID == "" {
		t.Errorf("got  %s\nwant %s", raw, want)
	}
}

type slackBody struct {
	Text   string
	Blocks []struct{ Text struct{ Type, Text string } }
}

func TestSlackGetsPlainText(t *testing.T) {
	_, body := posted[slackBody](t, "slack", awkward)
	var lines []string
	for _, block := range body.Blocks {
		if block.Text.Type != "plain_text" || strings.ContainsAny(block.Text.Text+body.Text, "<>") {
			t.Errorf("markup is possible in %+v or %q", block, body.Text)
		}
		lines = append(lines, strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(block.Text.Text))
	}
	if !slices.Equal(lines, awkwardText) {
		t.Errorf("lines: %q", lines)
	}
}

func TestTeamsGetsTextRuns(t *testing.T) {
	type paragraph struct{ Inlines []struct{ Type, Text string } }
	raw, body := posted[struct {
		Attachments []struct{ Content struct{ Body []paragraph } }
	}](t, "teams", awkward)
	var lines []string
	for _, p := range body.Attachments[0].Content.Body {
		if p.Inlines[0].Type == "TextRun" {
			lines = append(lines, p.Inlines[0].Text)
		}
	}
	if !slices.Equal(lines, awkwardText) || !strings.Contains(raw, "application/vnd.microsoft.card.adaptive") {
		t.Errorf("body: %s", raw)
	}
}

func TestALongEventFitsSlack(t *testing.T) {
	long := strings.Repeat("&", 10_000)
	_, body := posted[slackBody](t, "slack", Event{Kind: Corruption, Summary: long, Details: slices.Repeat([]string{long}, 120)})
	for _, block := range body.Blocks {
		if len(block.Text.Text) > 3000 {
			t.Fatalf("a block of %d characters", len(block.Text.Text))
		}
	}
	if n := len(body.Blocks); n > 50 || !strings.Contains(body.Blocks[n-1].Text.Text, "100 more") {
		t.Errorf("%d blocks, ending with %+v", n, body.Blocks[n-1])
	}
}

func TestErrorsNameOnlyTheHost(t *testing.T) {
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for url, want := range map[string]string{
		strings.Replace(hangsUp.URL, "//", "//user:s3cr3t@", 1) + secretPath: "cannot reach 127.0.0.1:",
		untrusted.URL + secretPath: "certificate",
		hangsUp.URL + "/%s3cr3t":   "not valid",
		"s3cr3t":                   "not valid",
	} {
		t.Setenv("HOOK", url)
		err := Endpoint{URLEnv: "HOOK"}.call(t.Context(), value.ReadSecret, http.MethodGet, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
