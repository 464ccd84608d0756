package outbound

import "testing"

// The guard is called directly, so that nothing is dialled.
func TestGuardJudgesTheResolvedAddress(t *testing.T) {
	for _, address := range []string{"169.254.169.254:80", "[fe80::1%eth0]:80"} {
		if err := guard("tcp", address, nil); err == nil || Explain(err) != "link-local and metadata addresses are refused" {
			t.Errorf("%s: %v", address, err)
		}
	}
	if err := guard("tcp", "10.0.0.5:9090", nil); err != nil {
		t.Error(err)
	}
}
