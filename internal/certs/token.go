package certs

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/skein-fleet/skein/internal/credential"
)

const tokenPrefix = "skein1."

// JoinVariable names the token in user data and in an agent's join file.
const JoinVariable = "SKEIN_JOIN"

// Token lets one server or one machine's agent join a cluster.
type Token struct {
	Role Role `json:"r"`
	// Endpoints are the addresses to try, as host:port.
	Endpoints []string `json:"e"`
	// CA is the fingerprint of the cluster's CA.
	CA string `json:"c"`
	// ID is the machine's uid. A server's token has none.
	ID     string `json:"i,omitempty"`
	Secret string `json:"s"`
}

// Encode gives the token as one word that needs no quoting in a shell.
func (t Token) Encode() string {
	data, _ := json.Marshal(t) // Strings always marshal.
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseToken reads a file that holds a token for role, bare or as a
// SKEIN_JOIN= line. Blank lines and comments are skipped.
func ParseToken(file []byte, role Role) (Token, error) {
	word, err := credential.Word(file)
	if err != nil {
		return Token{}, fmt.Errorf("expected one line with a join token, but the file %w", err)
	}
	body, ok := strings.CutPrefix(strings.TrimPrefix(word, JoinVariable+"="), tokenPrefix)
	if !ok {
		return Token{}, fmt.Errorf("not a join token: one starts with %q", tokenPrefix)
	}
	var t Token
	data, err := base64.RawURLEncoding.DecodeString(body)
	if err != nil || json.Unmarshal(data, &t) != nil || len(t.Endpoints) == 0 || t.CA == "" || t.Secret == "" {
		return Token{}, errors.New("the join token is damaged or cut short; copy it again")
	}
	if t.Role != role {
		return Token{}, fmt.Errorf("the join token is for the %q role, not %q", t.Role, role)
	}
	return t, nil
}
