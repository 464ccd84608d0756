package delivery

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/skein-fleet/skein/controld/internal/guard/outbound"
	"github.com/skein-fleet/skein/controld/internal/store/state"
	"github.com/skein-fleet/skein/internal/credential"
	"github.com/skein-fleet/skein/internal/version"
	"github.com/skein-fleet/skein/internal/weburl"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// Patience is how long a receiver has to answer.
const Patience = 10 * time.Second

// Receiver is a notifier's spec with its Secrets read.
type Receiver struct {
	url    string
	format v1.NotifierFormat
	signer *standardwebhooks.Webhook
}

// SecretError says that a Secret's value is of no use to a notifier.
type SecretError struct {
	// Field is the field of the spec that names the value.
	Field string
	Key   v1.SecretKey
	Cause string
}

func (e *SecretError) Error() string {
	return fmt.Sprintf("key %s of secret/%s: %s", e.Key.Key, e.Key.Name, e.Cause)
}

// Resolve reads a notifier's Secrets. Its error is a SecretError.
func Resolve(r state.Reader, spec *v1.NotifierSpec) (Receiver, error) {
	to := Receiver{format: spec.Format}
	var err error
	if to.url, err = word(r, spec.URL.Secret); err == nil {
		_, err = weburl.Parse(to.url)
	}
	if err != nil {
		return to, &SecretError{"url", spec.URL.Secret, err.Error()}
	}
	if key := spec.SigningKey; key != nil {
		value, err := word(r, key.Secret)
		if err != nil {
			return to, &SecretError{"signingKey", key.Secret, err.Error()}
		}
		if to.signer, err = standardwebhooks.NewWebhook(value); err != nil {
			return to, &SecretError{"signingKey", key.Secret, "must be whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)"}
		}
	}
	return to, nil
}

// word is a value without what an editor puts around it. A missing one is empty, so that the caller says what belongs there.
func word(r state.Reader, key v1.SecretKey) (string, error) {
	secret := state.Secrets.Get(r, key.Name)
	if secret == nil || len(secret.Data[key.Key]) == 0 {
		return "", nil
	}
	return credential.Word(secret.Data[key.Key])
}

// Refusal is an answer that is not a success.
type Refusal struct {
	Status int
	// RetryAfter is zero if the receiver named no delay.
	RetryAfter time.Duration
}

func (e *Refusal) Error() string {
	return "the receiver did not take the message: " + outbound.ExplainStatus(e.Status)
}

// mayBeTheMessage reports whether an error may be about one message, and not about the receiver or its address.
func mayBeTheMessage(err error) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotAcceptable, http.StatusConflict,
		http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, refusal.Status)
}

var client = outbound.NewClient()

// Post makes one attempt.
func (to Receiver) Post(ctx context.Context, id string, n v1.Notification) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	request, err := to.request(ctx, id, n)
	if err != nil {
		return errors.New("no request can be made from the URL") // The cause would quote it.
	}
	answer, err := client.Do(request)
	if err != nil {
		return errors.New("the receiver cannot be reached: " + outbound.Explain(err))
	}
	defer answer.Body.Close()
	if answer.StatusCode/100 != 2 {
		seconds, _ := strconv.ParseUint(answer.Header.Get("Retry-After"), 10, 16)
		return &Refusal{answer.StatusCode, time.Duration(seconds) * time.Second}
	}
	_, _ = io.Copy(io.Discard, answer.Body) // Only so that the connection can be used again.
	return nil
}

func (to Receiver) request(ctx context.Context, id string, n v1.Notification) (*http.Request, error) {
	body, err := json.Marshal(n)
	if to.format == v1.FormatSlack {
		body, err = json.Marshal(forSlack(n))
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "skein/"+version.String())
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if to.signer != nil {
		signature, err := to.signer.Sign(id, now, body)
		if err != nil {
			return nil, err
		}
		request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	return request, nil
}
