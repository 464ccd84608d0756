// Package weburl says which URLs and addresses a manifest may have a server call.
package weburl

import (
	"errors"
	"net/netip"
	"net/url"
)

// ErrForbidden is for an address at which a server would find its own instance's secrets.
var ErrForbidden = errors.New("link-local and metadata addresses are refused")

// metadata is Linode's Metadata service, in its one form that is not link-local.
var metadata = netip.MustParsePrefix("fd00:a9fe:a9fe::/48")

// CheckAddress refuses an address that a server must not call.
func CheckAddress(addr netip.Addr) error {
	if addr = addr.Unmap().WithZone(""); addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast() || metadata.Contains(addr) {
		return ErrForbidden
	}
	return nil
}

// Parse refuses what can be told from the URL alone. Its errors never quote it, since it may be a secret.
func Parse(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, errors.New("must be an http or https URL, such as http://10.0.0.5:9090")
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		return u, CheckAddress(addr)
	}
	return u, nil
}
