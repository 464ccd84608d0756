package names

import (
	"regexp"
	"strings"
	"testing"
)

func TestVolumeLabelsFitLinodesRuleAndDiffer(t *testing.T) {
	rule, seen := regexp.MustCompile(`^[a-z][a-z0-9-]{0,30}[a-z0-9]$`), map[string]bool{}
	for _, cluster := range []string{"one", "two"} {
		for _, slot := range []string{"a-0", "9-0", "a--b-0", "a-0-1", strings.Repeat("a", 18) + "-0", strings.Repeat("a", 40) + "-998", strings.Repeat("a", 40) + "-999"} {
			for _, volume := range []string{"d", "1-d", strings.Repeat("d", 32)} {
				label := VolumeLabel(cluster, slot, volume)
				if !rule.MatchString(label) || strings.Contains(label, "--") || seen[label] {
					t.Errorf("%s %s gives %s", slot, volume, label)
				}
				seen[label] = true
			}
		}
	}
	// Volumes are found again by it, so it may never change.
	if got := VolumeLabel("0123456789ab", "web-0", "data"); got != "web-0-data-a657c5235963" {
		t.Error(got)
	}
}
