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

func TestPartsOfSecretsAreMasked(t *testing.T) {
	var l Log
	l.HideValues("postgres://shop:p%40ssw0rd@db/shop", "redis://:abc@cache", "4711", "1")
	const said = "shop:p@ssw0rd p%40ssw0rd redis://:abc@10.0.0.1 pin 4711 4711 of 47110"
	if got, want := l.Clean(said), "shop:[secret] [secret] redis://[secret]10.0.0.1 pin 4711 4711 of 47110"; got != want {
		t.Errorf("for an operator it is %q, want %q", got, want)
	}
	if got, want := l.CleanForAll(said), "shop:[secret] [secret] redis://[secret]10.0.0.1 pin [secret] [secret] of 47110"; got != want {
		t.Errorf("for all it is %q, want %q", got, want)
	}
}
