package agentproto

import "testing"

func TestAnAgentsLevelFollowsFromWhatItsReleaseAnnounces(t *testing.T) {
	for want, announced := range map[int][]string{1: nil, 2: {"discovery", "tasks", "upkeep"}, 3: Capabilities()} {
		if got := (&Report{Capabilities: announced}).Level(); got != want {
			t.Errorf("%v is level %d, want %d", announced, got, want)
		}
	}
}
