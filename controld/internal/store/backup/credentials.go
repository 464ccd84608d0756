package backup

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"gopkg.in/ini.v1"

	"github.com/skein-fleet/skein/internal/credential"
	"github.com/skein-fleet/skein/internal/text"
)

var credentialsFormat = ini.LoadOptions{Insensitive: true, SpaceBeforeInlineComment: true, IgnoreContinuation: true, AllowShadows: true}

// otherIdentities would have the AWS tools act as someone other than the key's owner.
var otherIdentities = []string{"role_arn", "credential_process", "web_identity_token_file", "sso_session", "sso_start_url"}

// readCredentials takes the files of the AWS tools and of s3cmd, and an environment
// file. Their settings that say nothing of who is calling are left to those tools.
func readCredentials(path string) (c aws.Credentials, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		return c, fmt.Errorf("read the S3 credentials: %w", err)
	}
	lacking := fmt.Errorf("%s must have the lines aws_access_key_id = KEY and aws_secret_access_key = SECRET, at its top or under [default]", path)
	file, err := ini.LoadSources(credentialsFormat, data)
	if err != nil { // The parser's message is dropped because it can quote the secret.
		return c, fmt.Errorf("%w; one of its lines is not NAME = VALUE, a [section] or a # comment", lacking)
	}
	fields := map[string]*string{
		"access_key_id": &c.AccessKeyID, "access_key": &c.AccessKeyID,
		"secret_access_key": &c.SecretAccessKey, "secret_key": &c.SecretAccessKey,
		"session_token": &c.SessionToken, "security_token": &c.SessionToken, "access_token": &c.SessionToken,
	}
	for _, key := range file.Section("default").Keys() {
		written := strings.TrimSpace(strings.TrimPrefix(key.Name(), "export "))
		name := strings.TrimPrefix(written, "aws_")
		if slices.Contains(otherIdentities, name) {
			return c, fmt.Errorf("%s has %s, which Skein cannot follow; give it a file with a plain access key", path, written)
		}
		field := fields[name]
		if field == nil {
			continue
		}
		for _, value := range key.ValueWithShadows() {
			word, err := credential.Token([]byte(value))
			if err != nil {
				return c, fmt.Errorf("%s: %s %w", path, written, err)
			}
			if *field != "" && *field != word {
				return c, fmt.Errorf("%s: %s is given twice, with different values; keep one", path, written)
			}
			*field = word
		}
	}
	if !c.HasKeys() {
		return c, lacking
	}
	return c, nil
}
