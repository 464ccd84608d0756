package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestTheDoor(t *testing.T) {
	var next []string
	d := newSignIn(8800, func(link string) { next = append(next, link) })
	handler := d.guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	send := func(method, url string, headers ...string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		handler.ServeHTTP(w, r)
		if !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s %s has no policy", method, url)
		}
		return w
	}
	link := d.link("")
	cookie := send("GET", link).Result().Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(link, cookie.Value) || len(next) != 1 {
		t.Fatalf("the cookie is %v, and the next links are %v", cookie, next)
	}
	if cookie.Path != d.root+"/" || len(d.root) < 20 || strings.Contains(link, d.root) {
		t.Fatalf("the cookie's path is %q, and the link for a command line is %s", cookie.Path, link)
	}
	const own = "http://127.0.0.1:8800"
	home := own + d.root + "/"
	with := func(headers ...string) []string { return append(headers, "Cookie", cookie.Name+"="+cookie.Value) }
	crossSite := []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}
	if page := send("GET", own+`//chat.invalid/"><b>?q="><b>`, crossSite...).Body.String(); strings.Contains(page, "<b>") || !strings.Contains(page, "url="+own+"/") {
		t.Errorf("an address became markup, or leads elsewhere: %s", page)
	}
	for _, c := range []struct {
		name, method, url string
		headers           []string
		want              int
	}{
		{"a used link", "GET", link, nil, 401},
		{"a used link in its own browser", "GET", home + "?secret=used", with(), 303},
		{"an address without the path", "GET", own + "/machines", with(), 401},
		{"the next link on another site, which is asked for again", "GET", next[0], crossSite, 200},
		{"another site that says it was asked again", "GET", next[0] + "&arrived=1", crossSite, 401},
		{"another site's image", "GET", next[0], []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image"}, 403},
		{"another site's link to another host", "GET", "http://rebound.invalid:8800/", crossSite, 403},
		{"another site's form", "POST", home, with(append(crossSite, "Origin", "http://chat.invalid")...), 403},
		{"the next link", "GET", next[0], nil, 303},
		{"no cookie", "GET", home + "assets/live.js", nil, 401},
		{"a wrong cookie", "GET", home, []string{"Cookie", cookie.Name + "=x"}, 401},
		{"a page", "GET", home, with(), 200},
		{"another host", "GET", "http://rebound.invalid:8800/", with(), 403},
		{"another origin", "GET", home, with("Origin", "http://127.0.0.1:9000"), 403},
		{"another port's script tag", "GET", home, with("Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script"), 403},
		{"another port's link", "GET", home, with("Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"), 200},
		{"an action", "POST", home, with("Origin", own), 200},
		{"an action without a cookie", "POST", home, []string{"Origin", own}, 401},
		{"an action without an origin", "POST", home, with(), 403},
		{"an action from a null origin", "POST", home, with("Origin", "null"), 403},
		{"an action from another port", "POST", home, with("Origin", "http://127.0.0.1:9000"), 403},
	} {
		if got := send(c.method, c.url, c.headers...).Code; got != c.want {
			t.Errorf("%s got %d, want %d", c.name, got, c.want)
		}
	}
}
