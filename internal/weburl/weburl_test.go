package weburl

import "testing"

func TestParse(t *testing.T) {
	for raw, allowed := range map[string]bool{
		"http://10.0.0.5:9090": true, "https://prom.example/prefix": true, "http://127.0.0.1:1": true, "http://[fd00::1]": true,
		"http://169.254.169.254": false, "http://[fe80::1%25eth0]": false, "http://[::ffff:169.254.0.1]": false, "http://[fd00:a9fe:a9fe::1]": false,
		"10.0.0.5:9090": false, "file:///etc/passwd": false, "http://": false, "": false,
	} {
		if _, err := Parse(raw); (err == nil) != allowed {
			t.Errorf("%q: %v", raw, err)
		}
	}
}
