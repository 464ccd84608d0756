package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/sandbox/linodesim"
)

// refusedInput gives a new server each of the costliest inputs that it must refuse.
func refusedInput(b *bench) {
	object := func(spec string) json.RawMessage {
		return json.RawMessage(`{"apiVersion":"skein.dev/v1","kind":"MachineSet","metadata":{"name":"a"},"spec":` + spec + `}`)
	}
	var unknown strings.Builder
	for i := 0; unknown.Len() < mib-1000; i++ {
		fmt.Fprintf(&unknown, `"%x":0,`, i)
	}
	apply := func(count int, item json.RawMessage) func(*cluster) error {
		return func(c *cluster) error {
			_, err := c.api.Apply(b.ctx, v1.ApplyRequest{Items: slices.Repeat([]json.RawMessage{item}, count)})
			return err
		}
	}
	var worst float64
	for name, send := range map[string]func(*cluster) error{
		"millions of objects": apply(5_000_000, json.RawMessage("{}")),
		"one huge object":     apply(1, object(`"`+strings.Repeat("x", 15*mib)+`"`)),
		"unknown fields":      apply(15, object("{"+unknown.String()+`"z":0}`)),
		"long lists":          apply(15, object(`{"template":{"spec":{"readiness":[`+strings.Repeat("{},", mib/3-100)+`{}]}}}`)),
		"deep nesting":        apply(800, object(strings.Repeat("[", 9000)+strings.Repeat("]", 9000))),
		"a repeated name": apply(v1.MaxApplyObjects, object(`{"template":{"spec":{"providerSpec":{"value":{"region":"us-ord","type":"g6-nanode-1",
			"image":"linode/debian12","userData":"#!/bin/sh\n`+strings.Repeat("x", 3000)+`"}}}}}`)),
		"a bundle that unpacks to 1,100 MiB": func(c *cluster) error {
			packed := packedZeros(1100)
			return c.api.UploadBundle(b.ctx, fmt.Sprintf("sha256:%x", sha256.Sum256(packed)), bytes.NewReader(packed), int64(len(packed)))
		},
	} {
		c := b.start(1, linodesim.Options{})
		before := c.server()
		if send(c) == nil {
			check(errors.New("the server accepted " + name))
		}
		worst = max(worst, c.server().peak-before.rss)
		c.Close()
	}
	b.atMost("Refused input, largest rise in the server's RSS", worst, 64, "%.0f MiB")
}

func packedZeros(files int) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive, zeros := tar.NewWriter(compressed), make([]byte, mib)
	for i := range files {
		check(archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("f%03d", i), Mode: 0o644, Size: mib}))
		must(archive.Write(zeros))
	}
	check(errors.Join(archive.Close(), compressed.Close()))
	return packed.Bytes()
}
