package main

import "testing"

func TestTheDefaultNameTellsHostsApart(t *testing.T) {
	for _, c := range [][3]string{
		{"CTL-1.example", "203.0.113.10", "ctl-1.example"},
		{"localhost", "203.0.113.10", "server-203-0-113-10"},
		{"localhost.localdomain", "2001:DB8::", "server-2001-db8"},
		{"my_host", "a.example", "server-a-example"},
	} {
		if got := defaultName(c[0], c[1]); got != c[2] {
			t.Errorf("%s at %s is named %s, want %s", c[0], c[1], got, c[2])
		}
	}
}
