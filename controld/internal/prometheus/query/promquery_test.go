package query

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skein-fleet/skein/controld/internal/store/state"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

func TestAsk(t *testing.T) {
	result := func(kind, value string) string {
		return `{"status":"success","data":{"resultType":"` + kind + `","result":` + value + `}}`
	}
	series := func(value string) string { return `{"metric":{"a":"PRIVATE"},"value":[NOW,"` + value + `"]}` }
	d := state.NewStore().Draft()
	state.Secrets.Put(d, &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "prom"}, Data: map[string][]byte{"token": []byte("\ufeffPRIVATE\r\n")}})
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, result("vector", "["+series("12.5")+"]"), "12.5 <nil>"},
		{200, result("scalar", `[NOW,"-3"]`), "-3 <nil>"},
		{200, result("vector", "[]"), "is empty"},
		{200, result("vector", "[null]"), "not give a number"},
		{200, result("vector", "["+series("1")+","+series("2")+"]"), "several series"},
		{200, result("vector", "["+series("NaN")+"]"), "gives NaN"},
		{200, result("vector", "["+series("+Inf")+"]"), "gives +Inf"},
		{200, result("scalar", `[1700000000,"3"]`), "stale"},
		{200, result("matrix", "[]"), "a range"},
		{200, `{"warnings":["PRIVATE"],` + result("scalar", `[NOW,"3"]`)[1:], "partial"},
		{200, `{"warnings":["PromQL info: metric might not be a counter"],` + result("scalar", `[NOW,"3"]`)[1:], "3 <nil>"},
		{200, `{"warnings":["PromQL info: a","PromQL warning: PRIVATE"],` + result("scalar", `[NOW,"3"]`)[1:], "partial"},
		{200, `{"isPartial":true,` + result("scalar", `[NOW,"3"]`)[1:], "is partial"},
		{200, `{"isPartial":false,` + result("scalar", `[NOW,"3"]`)[1:], "3 <nil>"},
		{200, "PRIVATE", "not a result"},
		{200, strings.Repeat("PRIVATE ", 1<<18), "over 1 MiB"},
		{400, `{"status":"error","errorType":"PRIVATE","error":"PRIVATE"}`, "refused the query"},
		{500, "PRIVATE", "answered 500"},
		{307, "", "redirect"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/prefix/api/v1/query" || r.FormValue("query") != "a&b" || r.Header.Get("Authorization") != "Bearer PRIVATE" {
				t.Errorf("asked %s for %q", r.URL, r.FormValue("query"))
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			fmt.Fprint(w, strings.ReplaceAll(c.body, "NOW", r.FormValue("time")))
		}))
		got := fmt.Sprint(Ask(t.Context(), d, v1.PrometheusQuery{URL: server.URL + "/prefix", Query: "a&b", Secret: &v1.SecretKey{Name: "prom", Key: "token"}}))
		if !strings.Contains(got, c.want) || strings.Contains(got, "PRIVATE") {
			t.Errorf("%d %.60s: %s, want %s", c.status, c.body, got, c.want)
		}
		server.Close()
	}
}
