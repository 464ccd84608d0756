package boot

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// own is the user's data in a form that cloud-init reads as it was meant.
type own struct {
	text string
	// namesHost is true if a cloud-config in it sets the hostname, or keeps the image's.
	namesHost bool
}

var (
	configHeader = regexp.MustCompile(`(?i)^#[ \t]*cloud[-_ ]?config[ \t]*(\n|$)`)
	// otherHeader matches the remaining kinds that cloud-init tells by their first line.
	otherHeader = regexp.MustCompile(`(?i)^(#include|#cloud-boothook|#part-handler|#cloud-config-archive|#cloud-config-jsonp|## template: jinja)`)

	errOneLine = errors.New("userData has its first line and the rest run together, so cloud-init would do nothing; write it as a block, after `userData: |`")
)

// mend undoes what editors and other tools do to user data, or says why
// cloud-init would ignore it. No error quotes the text, which may be secret.
func mend(user string) (own, error) {
	text := tidy(user)
	if decoded, ok := unpack(text); ok {
		text = tidy(decoded)
	}
	first, rest, _ := strings.Cut(text, "\n")
	switch {
	case text == "":
		return own{}, nil
	case configHeader.MatchString(text):
		names, err := checkConfig(text)
		return own{"#cloud-config\n" + rest, names}, err
	case strings.HasPrefix(text, "#!"):
		if strings.TrimSpace(rest) == "" && (strings.Contains(first, `\n`) || len(strings.Fields(first)) > 2) {
			return own{}, errOneLine
		}
		return own{text: text}, nil
	case otherHeader.MatchString(text):
		return own{text: text}, nil
	case strings.HasPrefix(text, "#cloud-config"):
		if strings.TrimSpace(rest) == "" {
			return own{}, errOneLine
		}
		names, err := checkConfig(text)
		return own{text, names}, err
	case strings.HasPrefix(text, "From ") && isMIME(rest): // as Python's email package writes it
		return checkMIME(rest)
	case isMIME(text):
		return checkMIME(text)
	}
	return own{}, errors.New("userData does not start with #cloud-config or #!, so cloud-init would ignore it; " +
		"give the text itself, with #cloud-config or a line such as #!/bin/sh first")
}

func tidy(text string) string {
	return strings.TrimLeftFunc(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
}

// unpack decodes base64, as Linode's own API takes it, and gzip inside that.
func unpack(text string) (string, bool) {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	if err != nil {
		return "", false
	}
	if zipped, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		// What is cut off here is refused for its size.
		if data, err = io.ReadAll(io.LimitReader(zipped, 16*MaxBytes)); err != nil {
			return "", false
		}
	}
	return string(data), len(data) > 0 && utf8.Valid(data)
}

func checkConfig(text string) (namesHost bool, err error) {
	const ignored = "userData is a cloud-config that cloud-init would ignore: "
	var document, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s%s; correct its YAML", ignored, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if !errors.Is(decoder.Decode(&second), io.EOF) {
		return false, errors.New(ignored + "it has a second YAML document; remove the ---")
	}
	top := document.Content[0]
	if top.Kind != yaml.MappingNode && top.Tag != "!!null" {
		return false, errors.New(ignored + "it is not a mapping; write keys such as packages or runcmd")
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(top.Content, 2) {
		key, value := pair[0], pair[1]
		if earlier := lines[key.Value]; earlier != 0 {
			return false, fmt.Errorf("userData has the same key on its lines %d and %d, and cloud-init would drop the first; merge them", earlier, key.Line)
		}
		lines[key.Value] = key.Line
		var keep bool
		namesHost = namesHost || key.Value == "hostname" || key.Value == "fqdn" || key.Value == "preserve_hostname" && value.Decode(&keep) == nil && keep
	}
	return namesHost, nil
}

func isMIME(text string) bool {
	message, err := mail.ReadMessage(strings.NewReader(text))
	return err == nil && !strings.HasPrefix(text, "#") && message.Header.Get("Content-Type") != ""
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r > unicode.MaxASCII })
}

func checkMIME(text string) (own, error) {
	if !isASCII(text) {
		return own{}, errors.New("userData is MIME with characters beyond ASCII, which cloud-init would garble; encode those parts in base64, as `cloud-init devel make-mime` does")
	}
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return own{}, err
	}
	names, err := checkPart(message.Header, message.Body)
	return own{text, names}, err
}

func checkPart(header mail.Header, body io.Reader) (namesHost bool, err error) {
	kind, params, _ := mime.ParseMediaType(header.Get("Content-Type")) // A part without one goes by its first line.
	if !strings.HasPrefix(kind, "multipart/") {
		if strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64") {
			body = base64.NewDecoder(base64.StdEncoding, body)
		}
		content, _ := io.ReadAll(body) // cloud-init, too, takes what there is of a part that is not closed.
		if kind == "text/cloud-config" && !otherHeader.Match(content) || configHeader.Match(content) {
			return checkConfig(string(content))
		}
		return false, nil
	}
	parts := multipart.NewReader(body, params["boundary"])
	part, err := parts.NextPart()
	if err != nil {
		return false, errors.New("userData is a MIME multipart in which cloud-init would find no part; check its boundary, and the empty line after each block of headers")
	}
	for ; err == nil; part, err = parts.NextPart() {
		names, err := checkPart(mail.Header(part.Header), part)
		if err != nil {
			return false, err
		}
		namesHost = namesHost || names
	}
	return namesHost, nil
}
