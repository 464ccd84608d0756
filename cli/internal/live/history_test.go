package live

import (
	"testing"
	"time"
)

func TestHistoryIsBoundedAndEvenlySpread(t *testing.T) {
	var samples []Sample
	now := time.Unix(0, 0)
	for range 30 * 60 * 2 {
		now = now.Add(30 * time.Second)
		samples = record(samples, Sample{At: now})
	}
	if span := now.Sub(samples[0].At); len(samples) > maxSamples || span > maxHistory || span < maxHistory-time.Hour || !samples[len(samples)-1].At.Equal(now) {
		t.Errorf("%d samples span %s", len(samples), span)
	}
	for i := 1; i < len(samples); i++ {
		if gap := samples[i].At.Sub(samples[i-1].At); gap > 3*maxHistory/maxSamples {
			t.Errorf("sample %d follows a gap of %s", i, gap)
		}
	}
}
