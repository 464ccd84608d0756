package output

import (
	"strings"
	"testing"

	"github.com/skein-fleet/skein/internal/agentproto"
)

func TestCleaningDoesNotPutASecretTogether(t *testing.T) {
	var log Log
	log.Hide([]agentproto.SecretFile{{Data: []byte("hunter22\n")}})
	const utf16 = "h\x00u\x00n\x00t\x00e\x00r\x002\x002\x00"
	log.Printf(Config, "it is %s", utf16)
	if got := log.String(); !strings.HasSuffix(got, "it is [secret]\n") {
		t.Errorf("the log has %q", got)
	}
}
