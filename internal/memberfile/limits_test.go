package memberfile

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/skein-fleet/skein/pkg/api/host"
)

func largestFleet() (members []host.Member) {
	for i := range 1000 {
		members = append(members, host.Member{Name: fmt.Sprint("web-", i), Addresses: host.Addresses{Public: "192.0.2.1"}})
	}
	return members
}

func TestATemplateThatNeverEndsIsStopped(t *testing.T) {
	for _, text := range []string{
		`{{range 9999999999999}}{{end}}`,
		`{{range 9999999999999}}{{continue}}{{end}}`,
		`{{with 0}}{{else}}{{range $}}{{range $}}{{range $}}{{range $}}{{end}}{{end}}{{end}}{{end}}{{end}}`,
		`{{define "a"}}{{if .}}{{template "a" slice . 1}}{{template "a" slice . 1}}{{end}}{{end}}{{template "a" .}}`,
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		if _, err := Render(ctx, text, largestFleet()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s: %v", text, err)
		}
		cancel()
	}
}

func TestATemplateTakesLittleMemory(t *testing.T) {
	double := func(step string) string { return `{{$s := "<\\"}}{{range 40}}{{$s = ` + step + `}}{{end}}` }
	for text, want := range map[string]error{
		double(`print $s $s`):            errTooMuch,
		double(`println $s $s`):          errTooMuch,
		double(`printf "%s%s" $s $s`):    errTooMuch,
		double(`printf "%[1]s%[1]s" $s`): errTooMuch,
		double(`html $s $s`):             errTooMuch,
		double(`js $s`):                  errTooMuch,
		double(`urlquery $s $s`):         errTooMuch,
		`{{printf "%999999v" .}}`:        errTooMuch,
		`{{printf "%*v" -999999 .}}`:     errTooMuch,
		`{{printf "` + strings.Repeat("%999999[1]d", 1000) + `" 1}}`:                                                                  errTooMuch,
		`{{range 999}}{{$s := printf "%999999d" 1}}{{end}}`:                                                                           errTooMuch,
		`{{define "a"}}{{template "a"}}{{end}}{{template "a"}}`:                                                                       errTooDeep,
		`{{define "a"}}` + strings.Repeat("{{if 1}}", 900) + `{{template "a"}}` + strings.Repeat("{{end}}", 901) + `{{template "a"}}`: errTooDeep,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Render(t.Context(), text, largestFleet())
		runtime.ReadMemStats(&after)
		if grew := (int64(after.Sys) - int64(before.Sys)) >> 20; !errors.Is(err, want) || grew > 100 {
			t.Errorf("%.80s: %v, after %d MiB", text, err, grew)
		}
	}
}

func TestOrdinaryTemplatesFitTheLargestFleet(t *testing.T) {
	for _, text := range []string{
		`{{$all := ""}}{{range .}}{{$all = printf "%s%-20s=%s:%d," $all .name .addresses.public 8080}}{{end}}{{$all}}`,
		`{{define "a"}}{{if .}}{{(index . 0).name}} {{template "a" slice . 1}}{{end}}{{end}}{{template "a" .}}`,
		`{{range $i, $m := .}}{{if $i}},{{end}}{{$m.Name | html}}{{end}}`,
		`{{define "unused"}}{{end}}{{block "all" .}}{{range .}}{{if not .name}}{{break}}{{else if .ready}}{{else}}{{.name}}{{end}}{{end}}{{end}}`,
	} {
		if data, err := Render(t.Context(), text, largestFleet()); err != nil || strings.Count(string(data.Data), "web-") != 1000 {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestAnAddressThatAMemberLacksCanBeTestedAndNotPrinted(t *testing.T) {
	for text, want := range map[string]string{
		`{{.addresses.vpc}}:80`:                           "",
		`{{index .addresses "vcp"}}`:                      "",
		`{{.Addresses.Private}}`:                          "",
		`{{printf "%s:80" .addresses.vpc}}`:               "",
		`{{$a := .addresses.ipv6}}{{$a}}`:                 "",
		`{{or .addresses.vpc .addresses.public}}`:         "192.0.2.1",
		`{{if .Addresses.VPC}}yes{{else}}no{{end}}`:       "no",
		`{{eq .addresses.vpc ""}} {{len .Addresses.VPC}}`: "true 0",
		`[{{or .addresses.vpc ""}}]`:                      "[]",
	} {
		data, err := Render(t.Context(), "{{range .}}"+text+"{{end}}", largestFleet()[:1])
		if (want == "") != (err != nil) || err == nil && string(data.Data) != want {
			t.Errorf("%s: %q, %v", text, data, err)
		}
	}
}

func TestAFewMembersThatLackAnAddressAreLeftOut(t *testing.T) {
	with := host.Member{Name: "with", Ready: true, Addresses: host.Addresses{VPC: "10.0.0.2"}}
	without, starting := host.Member{Name: "without", Ready: true}, with
	starting.Ready = false
	const peers = "{{range .}}{{.addresses.vpc}} {{end}}"
	file, err := Render(t.Context(), peers, []host.Member{without, with})
	if err != nil || string(file.Data) != "10.0.0.2 " || file.LeftOut != "the template prints a VPC address, which without does not have" {
		t.Errorf("got %q, %v", file, err)
	}
	for _, members := range [][]host.Member{{without}, {without, starting}, {with, without, without}} {
		if _, err := Render(t.Context(), peers, members); err == nil || !strings.Contains(err.Error(), "a VPC address, which without") {
			t.Errorf("%v: %v", members, err)
		}
	}
	if _, err := Render(t.Context(), "{{range .}}{{.slot}}{{end}}", []host.Member{with}); err == nil || !strings.Contains(err.Error(), "prints a slot") {
		t.Errorf("a fleet without slots: %v", err)
	}
}
