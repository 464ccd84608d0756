package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

const samplePath = "../../../../packaging/etc/controld.yaml"

func TestSampleShowsTheDefaults(t *testing.T) {
	got, err := Load(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	want := defaults()
	want.Name, want.Advertise, want.Linode.TokenFile = "ctl-1", "203.0.113.10", "/etc/skein/linode-token"
	want.AgentEndpoints, want.Peers = []string{}, []string{}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the sample gives\n%+v, want\n%+v", got, want)
	}
}

func TestSampleNamesEverySetting(t *testing.T) {
	sample, err := os.ReadFile(samplePath)
	if err != nil {
		t.Fatal(err)
	}
	for sections := []reflect.Type{reflect.TypeFor[Config]()}; len(sections) > 0; sections = sections[1:] {
		for _, field := range reflect.VisibleFields(sections[0]) {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if !regexp.MustCompile(`(?m)^ *#?` + key + `:`).Match(sample) {
				t.Errorf("the sample lacks %s", key)
			}
			if field.Type.Kind() == reflect.Struct {
				sections = append(sections, field.Type)
			}
		}
	}
}
