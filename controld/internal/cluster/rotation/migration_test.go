package rotation

import (
	"fmt"
	"testing"
	"time"
)

func TestAgentsAreSentOnlyAsFastAsTheyReturn(t *testing.T) {
	m, now := newMigration(), time.Now()
	var sent []string
	for i := range m.room(1, now) {
		sent = append(sent, fmt.Sprint(i))
	}
	m.note(Confirmation{Moving: sent}, now)
	none := m.room(3, now)
	m.note(Confirmation{Moved: sent[:30]}, now)
	if slow := m.room(3, now.Add(10*time.Second)); slow != 0 {
		t.Errorf("room for %d while others are slow to return", slow)
	}
	if some, later := m.room(3, now), m.room(3, now.Add(time.Minute)); none != 0 || some != 10 || later != agentsAtOnce/3 {
		t.Errorf("room for %d, then %d, and %d once the rest count as absent", none, some, later)
	}
}
