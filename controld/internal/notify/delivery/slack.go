package delivery

import (
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/internal/text"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// slackMessage turns off all that would make markup, a mention or a preview of its text.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// slackEscapes covers the three characters that Slack reads even without markup.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

var slackTitles = map[v1.NotificationType]string{
	v1.NotifyTrouble: "🔴 Trouble", v1.NotifyTroubleEnded: "🟢 Trouble ended",
	v1.NotifyRollout: "Rollout", v1.NotifyScaling: "Scaling", v1.NotifyTest: "Test",
}

func forSlack(n v1.Notification) slackMessage {
	about := "the cluster"
	if n.Data.Fleet != "" {
		about = v1.Ref{Kind: n.Data.Kind, Name: n.Data.Fleet}.String()
	}
	words := fmt.Sprintf("%s in %s: %s\n%s", slackTitles[n.Type], about, n.Data.Reason, text.Line(n.Data.Message, 2000))
	if n.Data.Count > 1 {
		words += fmt.Sprintf("\nand %d more like it", n.Data.Count-1)
	}
	if len(n.Data.Fleets) > 1 {
		words += ", in " + text.Line(strings.Join(n.Data.Fleets, ", "), 1000)
	}
	return slackMessage{Text: slackEscapes.Replace(words)}
}
