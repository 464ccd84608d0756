package backup

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/aws/aws-sdk-go-v2/aws"
	"gopkg.in/ini.v1"

	"github.com/skein-fleet/skein/internal/credential"
	"github.com/skein-fleet/skein/internal/text"
)

// Quotes and remarks are left to unquoted, since the parser would find a remark inside quotes.
var credentialsFormat = ini.LoadOptions{Insensitive: true, IgnoreInlineComment: true, PreserveSurroundedQuote: true, IgnoreContinuation: true, AllowShadows: true}

var (
	unquoted = regexp.MustCompile(`(?s)^(?:"([^"]*)"|'([^']*)'|(.*?))(?:\s+[#;].*)?$`)
	// decorated is a secret as a document shows it.
	decorated = regexp.MustCompile(`^[“‘]|\s\(.*\)$`)
)

// otherIdentities would have the AWS tools act as someone other than the key's owner.
var otherIdentities = []string{"role_arn", "credential_process", "web_identity_token_file", "sso_session", "sso_start_url", "profile", "default_profile"}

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
	var keys []*ini.Key
	for _, section := range file.Sections() {
		if strings.EqualFold(section.Name(), "default") { // The parser keeps [DEFAULT] apart.
			keys = append(keys, section.Keys()...)
		}
	}
	for _, key := range keys {
		written := strings.TrimSpace(strings.TrimPrefix(key.Name(), "export "))
		name := strings.TrimPrefix(written, "aws_")
		field := fields[name]
		// Nearest alone is too lenient: it takes another program's secret_key_base for a slip.
		if near := text.Nearest(name, slices.Sorted(maps.Keys(fields))); field == nil && near != "" && levenshtein.ComputeDistance(name, near) <= 2 {
			return c, fmt.Errorf("%s has the unknown setting %s; correct it to %s, or remove it", path, written, strings.TrimSuffix(written, name)+near)
		}
		for _, raw := range key.ValueWithShadows() {
			value := unquoted.ReplaceAllString(raw, "$1$2$3")
			if slices.Contains(otherIdentities, name) && value != "" && value != "default" {
				return c, fmt.Errorf("%s has %s, which Skein cannot follow; give it a file with a plain access key", path, written)
			}
			if field == nil || value == "" {
				continue
			}
			if field == &c.SecretAccessKey {
				value, err = secret(value, raw)
			} else {
				value, err = identifier(value)
			}
			if err != nil {
				return c, fmt.Errorf("%s: %s %w", path, written, err)
			}
			if *field != "" && *field != value {
				return c, fmt.Errorf("%s: %s is given twice, with different values; keep one", path, written)
			}
			*field = value
		}
	}
	if !c.HasKeys() {
		return c, lacking
	}
	return c, nil
}

// secret takes nearly any text, since MinIO and others let people choose theirs.
func secret(value, raw string) (string, error) {
	if bare := strings.HasPrefix(raw, value); bare && decorated.MatchString(value) {
		return "", errors.New(`has curly quotes or a remark in brackets; remove that, or put "straight quotes" around a secret that holds it`)
	}
	return credential.Line([]byte(value))
}

// identifier reads a key's id or a session token, which a provider makes up.
func identifier(value string) (string, error) {
	switch {
	case strings.HasPrefix(value, "$"):
		return "", errors.New("is a variable, which Skein does not expand; write the value itself")
	case strings.ContainsAny(value, "#;"):
		return "", errors.New("has # or ; in its value; remove the remark, or put a space before it")
	}
	return credential.Token([]byte(value))
}
