// Package linodesim is a strict, stateful stand-in for the Linode API.
//
// A Sim is an http.Handler that serves /v4 to a real client. Its Go methods
// are the other side of the counter: they furnish the account, inject faults,
// change instances behind the client's back, and read the ledger of what
// happened. A Backend gives its instances something to run on.
package linodesim

import (
	"cmp"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// The account and user that Options.Token belongs to.
const (
	DefaultToken   = "simulated-linode-token"
	DefaultAccount = "default"
	DefaultUserID  = 1001
)

// Options configures a Sim. The zero value is a new account, with Linode
// interfaces by default and no default firewall. It answers at once and has no limits.
type Options struct {
	Token       string    // DefaultToken if empty
	TokenScopes string    // separated by commas; empty grants all
	TokenExpiry time.Time // zero: it lasts until revoked
	Switches    Switches
	Kept        KeptOptions
	Limits      Limits

	Latency    time.Duration // added to every call
	BootTime   time.Duration // from create to running
	DeleteTime time.Duration // how long a deleted instance shows as deleting
	Lag        time.Duration // used by the switches that delay something; 300ms if zero
	ClockSkew  time.Duration // how far the clock in response headers, and in volumes' dates, runs ahead

	Interfaces       InterfaceSetting
	OlderAccount     bool             // New takes a zero Interfaces as LegacyByDefault, not as LinodeByDefault
	DefaultFirewall  bool             // DefaultFirewallID is the default for instances and interfaces alike
	DefaultFirewalls DefaultFirewalls // otherwise, the default of each
	ForcedBackups    bool             // every instance gets backups, whatever its create says
	NoNetworkHelper  bool
	MaxInstances     int // per account; zero is no limit

	// FirstAddress is the first public IPv4 address handed out; 127.1.1.1 if
	// unset. Later ones count up from it.
	FirstAddress netip.Addr
	Backend      Backend // nil: instances are only records
}

// Sim is one simulated Linode. It is safe for concurrent use.
type Sim struct {
	mux      *http.ServeMux
	closing  chan struct{}
	backends sync.WaitGroup

	mu        sync.Mutex
	opts      Options
	closed    bool
	lastID    int
	tokens    map[string]Credential
	windows   map[budget]*window
	faults    []*activeFault
	holds     []*Hold
	ledger    Ledger
	instances []*instance // by rising id
	labels    map[accountLabel]int
	held      map[string]int // instances per account
	billed    int            // instances that came through the API
	public    addressPool
	private   addressPool
	images    []image
	firewalls map[int]bool
	subnets   map[int]*subnet
	groups    []*group
	balancers map[BalancerPort]*balancer
	users     []string
	kept      kept
	names     map[int]string // the labels of NodeBalancers, VPCs and firewalls that the API made

	imageStatuses map[string]string
	newNodeStatus string // of nodes with an id above newNodesAfter
	newNodesAfter int
}

// New returns a Sim with one account that holds nothing.
func New(opts Options) *Sim {
	opts.Token = cmp.Or(opts.Token, DefaultToken)
	opts.Lag = cmp.Or(opts.Lag, 300*time.Millisecond)
	if opts.Interfaces == LegacyByDefault && !opts.OlderAccount {
		opts.Interfaces = LinodeByDefault
	}
	s := &Sim{
		mux:       http.NewServeMux(),
		closing:   make(chan struct{}),
		opts:      opts,
		lastID:    70000000,
		tokens:    map[string]Credential{},
		windows:   map[budget]*window{},
		labels:    map[accountLabel]int{},
		held:      map[string]int{},
		public:    addressPool{next: cmp.Or(opts.FirstAddress, netip.MustParseAddr("127.1.1.1"))},
		private:   addressPool{next: firstPrivate(opts.FirstAddress)},
		images:    publicImages(),
		firewalls: map[int]bool{},
		names:     map[int]string{},
		subnets:   map[int]*subnet{},
		balancers: map[BalancerPort]*balancer{},

		imageStatuses: map[string]string{},
	}
	var scopes []string
	if opts.TokenScopes != "" {
		scopes = strings.Split(opts.TokenScopes, ",")
	}
	s.AddToken(Credential{Token: opts.Token, Scopes: scopes, Expiry: opts.TokenExpiry})
	s.route()
	return s
}

// Configure changes options while the Sim runs. Those of the token, FirstAddress and
// OlderAccount are read only by New.
func (s *Sim) Configure(change func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.opts)
	clear(s.windows)
}

// Close ends hung and held calls, cancels pending changes, and waits for the
// backend to stop every running instance. The ledger stays readable.
func (s *Sim) Close() {
	s.mu.Lock()
	if !s.closed {
		for _, in := range s.instances {
			s.halt(in)
		}
		s.closed = true
		close(s.closing)
	}
	s.mu.Unlock()
	s.backends.Wait()
}

func (s *Sim) nextID() int {
	s.lastID++
	return s.lastID
}

// after runs f with the lock held once d has passed, or now if d is zero. The
// caller holds the lock.
func (s *Sim) after(d time.Duration, f func()) {
	if d <= 0 {
		f()
		return
	}
	time.AfterFunc(d, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed {
			f()
		}
	})
}

func (s *Sim) sleep(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-s.closing:
	}
}

// firstPrivate ends as the first public address does, so that simulators on one network can keep apart.
func firstPrivate(public netip.Addr) netip.Addr {
	last := byte(1)
	if public.Is4() {
		last = public.As4()[3]
	}
	return netip.AddrFrom4([4]byte{192, 168, 128, last})
}
