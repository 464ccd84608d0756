//go:build bench

package control

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/skein-fleet/skein/test/harness"
)

// usage returns the server's peak resident memory since the last call, its present one, and its CPU time.
func (c cluster) usage() (peakMiB, nowMiB, seconds float64) {
	folder := fmt.Sprint("/proc/", c.Servers()[0].PID())
	number := func(s string) float64 { n, _ := strconv.ParseFloat(s, 64); return n }
	status := func(name string) float64 {
		_, rest, _ := strings.Cut(string(c.read(folder+"/status")), name)
		return number(strings.Fields(rest)[0]) / 1024
	}
	stat := strings.Fields(string(c.read(folder + "/stat")))
	peakMiB, nowMiB = status("VmHWM:"), status("VmRSS:")
	c.Must(os.WriteFile(folder+"/clear_refs", []byte("5"), 0))
	return peakMiB, nowMiB, (number(stat[13]) + number(stat[14])) / 100
}

func list(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(format, "#", fmt.Sprint(i))
	}
	return strings.Join(parts, ",")
}

// bomb unpacks to just under the limit, and ends in a file that is refused.
func bomb() string {
	var packed bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	archive, zeros := tar.NewWriter(zipped), make([]byte, 10_000)
	for i := range 49_000 {
		_ = archive.WriteHeader(&tar.Header{Name: fmt.Sprintf("f%05d", i), Size: int64(len(zeros)), Mode: 0o644})
		_, _ = archive.Write(zeros)
	}
	_ = archive.WriteHeader(&tar.Header{Name: "../outside"})
	_, _ = archive.Close(), zipped.Close()
	return packed.String()
}

func TestBenchWhatARefusedRequestCosts(t *testing.T) {
	c := start(t, harness.Options{})
	c.settle(0)
	const web, apply = "PATCH " + objects + "/machinedeployments/web", "POST " + ops + "/apply"
	const head = `{"apiVersion":"skein.dev/v1","kind":"MachineDeployment","metadata":{"name":"d#"`
	const spec = `"spec":{"replicas":0,"template":{"spec":{"providerSpec":{"value":{"region":"us-ord","type":"g6-nanode-1","image":"linode/debian12"}}}}}}`
	deep := func(n int, inner string) string { return strings.Repeat(`{"a":`, n) + inner + strings.Repeat("}", n) }
	items := func(n int, item string) string { return `{"items":[` + list(n, item) + `,{}]}` }
	packed := bomb()
	for _, try := range []struct{ name, request, body string }{
		{"a patch 9,000 deep", web, deep(9000, "1")},
		{"a patch 16 deep, of 1 MiB", web, deep(16, `"`+strings.Repeat("x", 1000<<10)+`"`)},
		{"a patch with 19,900 labels", web, `{"metadata":{"labels":{` + list(19_900, `"k#":"v"`) + `}}}`},
		{"an apply of 8 million values", apply, `{"items":[` + strings.Repeat("0,", 8_000_000) + `0]}`},
		{"an apply of 15 objects 99 deep", apply, items(15, head+`},"spec":`+deep(98, `"`+strings.Repeat("x", 1000<<10)+`"`)+`}`)},
		{"an apply with 294,000 labels", apply, items(6, head+`,"labels":{`+list(49_000, `"k#":"v"`)+`}},`+spec)},
		{"an apply of 16 MiB, with its last object wrong", apply, items(4999, head+`,"annotations":{"a":"`+strings.Repeat("x", 3000)+`"}},`+spec)},
		{"a bundle of 490 MB, with its last file wrong", fmt.Sprintf("PUT %s/bundles/sha256:%x", ops, sha256.Sum256([]byte(packed))), packed},
	} {
		c.StopServers(c.Servers()[0]) // Or it would use memory that an earlier request has left it.
		c.StartServers(c.Servers()[0])
		_, before, began := c.usage()
		answer := c.admin().send(c.Servers()[0].APIAddress(), try.request, try.body)
		peak, _, ended := c.usage()
		t.Logf("%s: status %d, %.0f MiB, %.2f CPU s", try.name, answer.code, peak-before, ended-began)
		if answer.code/100 != 4 || peak-before > 64 || ended-began > 2 {
			t.Errorf("%s is not refused within 64 MiB and 2 CPU s: %.200s", try.name, answer.body)
		}
	}
}
