package delivery

import (
	"testing"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestSlackGetsOnlyText(t *testing.T) {
	got := forSlack(v1.Notification{Type: v1.NotifyRollout, Data: v1.NotificationData{
		Fleet: "web", Kind: v1.KindMachinePool, Reason: "RolloutStarted", Message: "<!channel> *a* &amp;\n<http://a.example|b>", Count: 3, Fleets: []string{"db", "web"}}})
	want := slackMessage{Text: "Rollout in machinepool/web: RolloutStarted\n&lt;!channel&gt; *a* &amp;amp; &lt;http://a.example|b&gt;\nand 2 more like it, in db, web"}
	if got != want {
		t.Fatalf("%+v", got)
	}
}
