package dashboard

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
)

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// signIn decides which requests come from the user's own browser.
type signIn struct {
	// port is as browsers write it in Host and Origin.
	port string
	// root starts every address. Browsers send a host's cookies to all of its ports,
	// but only under the cookie's path, which no other server can guess.
	root     string
	cookie   http.Cookie
	signedIn func(next string)

	mu     sync.Mutex
	secret string
}

func newSignIn(port int, signedIn func(string)) *signIn {
	d := &signIn{root: "/" + strings.ToLower(rand.Text()), signedIn: signedIn, secret: rand.Text()}
	d.cookie = http.Cookie{Name: fmt.Sprint("skein-", port), Value: rand.Text(), Path: d.root + "/", HttpOnly: true, SameSite: http.SameSiteStrictMode}
	if port != 80 {
		d.port = fmt.Sprint(":", port)
	}
	return d
}

func (d *signIn) link(root string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return "http://127.0.0.1" + d.port + root + "/?secret=" + d.secret
}

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func (d *signIn) redeem(secret string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !same(secret, d.secret) {
		return false
	}
	d.secret = rand.Text()
	return true
}

// foreign reports whether another site made the request. One may only link to a page.
func foreign(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return origin != "http://"+r.Host
	}
	return strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

// arrived marks an address that askAgain made, so that no browser can be sent round for ever.
const arrived = "arrived"

// fromAnotherSite reports whether the browser followed a link there, and so kept the cookie back.
func fromAnotherSite(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Site") == "cross-site"
}

// askAgain has the browser repeat a request from a page of our own, which brings the cookie if there is one.
// A redirect would not, since it still counts as coming from the other site.
func askAgain(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	query.Set(arrived, "1")
	again := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawQuery: query.Encode()}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprintf(w, `<!doctype html><title>Skein</title><meta http-equiv="refresh" content="0; url=%[1]s"><a href="%[1]s">Open the dashboard</a>`, html.EscapeString(again.String()))
}

func (d *signIn) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin") // With no-referrer, forms would send no Origin.
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		known := slices.ContainsFunc(r.CookiesNamed(d.cookie.Name), func(c *http.Cookie) bool { return same(c.Value, d.cookie.Value) }) &&
			strings.HasPrefix(r.URL.Path, d.cookie.Path)
		secret := r.URL.Query().Get("secret")
		switch {
		case r.Host != "127.0.0.1"+d.port && r.Host != "localhost"+d.port:
			http.Error(w, "This dashboard answers only as 127.0.0.1"+d.port+". A tunnel needs the same port at both ends.", http.StatusForbidden)
		case foreign(r):
			http.Error(w, "This request did not come from the dashboard's own pages, so nothing was done.", http.StatusForbidden)
		case fromAnotherSite(r) && !r.URL.Query().Has(arrived):
			askAgain(w, r)
		case secret != "" && known:
			http.Redirect(w, r, d.root+"/", http.StatusSeeOther)
		case secret != "" && r.Method == http.MethodGet && !fromAnotherSite(r) && d.redeem(secret):
			http.SetCookie(w, &d.cookie)
			http.Redirect(w, r, d.root+"/", http.StatusSeeOther)
			d.signedIn(d.link(d.root))
		case known:
			http.StripPrefix(d.root, next).ServeHTTP(w, r)
		default:
			http.Error(w, "This browser is not signed in at this address, and each link works only once.\nOpen the newest link in the terminal where `skein ui` runs.", http.StatusUnauthorized)
		}
	})
}
