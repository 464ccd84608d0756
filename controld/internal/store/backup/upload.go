package backup

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/skein-fleet/skein/internal/text"
)

// maxPartBytes is below the 5 GB that S3 takes in one request, which twenty large programs would pass.
const maxPartBytes = 4 << 30

type part struct {
	PartNumber int
	ETag       string
}

// upload streams a file, in parts if it must. The file gets its name only once it is whole.
func (b *Bucket) upload(ctx context.Context, name string, body io.Reader, size int64) error {
	path := b.path(name)
	if size <= b.partBytes {
		_, err := b.put(ctx, path, nil, body, size)
		return err
	}
	id, err := b.post(ctx, path, url.Values{"uploads": {""}}, nil)
	if err != nil {
		return fmt.Errorf("begin an upload in parts: %w", err)
	}
	if err = b.uploadParts(ctx, path, id, body, size); err != nil {
		// Parts are billed until their upload is ended. The first failure is the one worth reporting.
		if answer, err := b.endpoint.call(context.WithoutCancel(ctx), http.MethodDelete, path, url.Values{"uploadId": {id}}, nil, 0); err == nil {
			answer.Close()
		}
	}
	return err
}

func (b *Bucket) uploadParts(ctx context.Context, path, id string, body io.Reader, size int64) error {
	var list struct {
		XMLName xml.Name `xml:"CompleteMultipartUpload"`
		Parts   []part   `xml:"Part"`
	}
	for left := size; left > 0; left -= b.partBytes {
		number, length := len(list.Parts)+1, min(left, b.partBytes)
		tag, err := b.put(ctx, path, url.Values{"uploadId": {id}, "partNumber": {strconv.Itoa(number)}}, io.LimitReader(body, length), length)
		if err != nil {
			return fmt.Errorf("upload part %d: %w", number, err)
		}
		list.Parts = append(list.Parts, part{number, tag})
	}
	// The writer's last word may be an error.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return err
	}
	listed, _ := xml.Marshal(list) // Strings and numbers always marshal.
	if _, err := b.post(ctx, path, url.Values{"uploadId": {id}}, listed); err != nil {
		return fmt.Errorf("join the parts: %w", err)
	}
	return nil
}

func (b *Bucket) put(ctx context.Context, path string, query url.Values, body io.Reader, size int64) (tag string, err error) {
	resp, err := b.endpoint.send(ctx, http.MethodPut, path, query, body, size)
	if err != nil {
		return "", err
	}
	return resp.Header.Get("ETag"), resp.Body.Close()
}

// post begins or ends an upload in parts, and returns its id if the answer has one.
func (b *Bucket) post(ctx context.Context, path string, query url.Values, body []byte) (id string, err error) {
	answer, err := b.endpoint.call(ctx, http.MethodPost, path, query, bytes.NewReader(body), int64(len(body)))
	if err != nil {
		return "", err
	}
	defer answer.Close()
	var result struct {
		ID string `xml:"UploadId"`
		// Code is a failure, which S3 may report after the status 200.
		Code string
	}
	if err = xml.NewDecoder(io.LimitReader(answer, maxAnswer)).Decode(&result); err == nil && result.Code != "" {
		err = refusal{http.StatusOK, text.Line(result.Code, 100)}
	}
	return result.ID, err
}
