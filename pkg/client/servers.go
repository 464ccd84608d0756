package client

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/natefinch/atomic"
)

// serverList holds the known servers, the last one that worked first.
type serverList struct {
	configured string
	// path is the config file, if there is one, and loaded is what it held at first.
	path   string
	loaded Config

	mu    sync.Mutex
	known []string
	// members are the cluster's servers, as one with a quorum last listed them.
	members []string
}

type savedServers struct {
	Cluster string   `json:"cluster"`
	Servers []string `json:"servers"`
}

// savedAt returns what ties a saved list to a config, and the files that may hold one.
func savedAt(configPath string, config Config) (cluster string, files []string) {
	cluster = fmt.Sprintf("%.12x", sha256.Sum256(append([]byte(config.Server), config.CA...)))
	files = []string{configPath + ".servers"}
	if dir, err := os.UserCacheDir(); err == nil {
		files = append(files, filepath.Join(dir, "skein", cluster+".servers"))
	}
	return cluster, files
}

// persist loads the saved list, and has later changes saved.
func (l *serverList) persist(configPath string, config Config) {
	l.path, l.loaded = configPath, config
	cluster, files := savedAt(configPath, config)
	// The cache is written only when the other file cannot be, so it is the newer.
	for _, file := range slices.Backward(files) {
		var saved savedServers
		data, err := os.ReadFile(file)
		if err == nil && json.Unmarshal(data, &saved) == nil && saved.Cluster == cluster {
			l.known = distinctAddresses(append(saved.Servers, l.known...))
			return
		}
	}
}

// others returns the members as a config lists them.
func (l *serverList) others() (urls []string) {
	for _, address := range l.members {
		if address != l.configured {
			urls = append(urls, "https://"+address)
		}
	}
	return urls
}

func (l *serverList) addresses() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.known)
}

// learn takes in the list that the server at from gave.
func (l *serverList) learn(from, header string, working bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	listed := strings.Split(header, ",")
	var next []string
	members := l.members
	if working && header != "" {
		members = slices.Sorted(slices.Values(distinctAddresses(listed)))
		// The configured address stays: it may be a tunnel or a name that servers do not know.
		next = distinctAddresses(slices.Concat([]string{from}, listed, []string{l.configured}))
	} else {
		// A server without quorum may have an old list, so it can only add.
		next = distinctAddresses(slices.Concat(l.known, listed))
	}
	outdated := !slices.Equal(next, l.known)
	if !slices.Equal(members, l.members) {
		l.members = members
		outdated = outdated || !slices.Equal(l.others(), l.loaded.OtherServers)
	}
	if l.known = next; outdated {
		l.save()
	}
}

// save ignores failures, which cost only the memory of other servers. It reads the
// config anew, since that may have been given a new CA while this client ran.
func (l *serverList) save() {
	if l.path == "" {
		return
	}
	if info, err := os.Stat(l.path); err != nil || !info.Mode().IsRegular() { // A pipe cannot be read twice.
		l.saveFor(l.loaded)
		return
	}
	config, err := LoadConfig(l.path)
	if err != nil || config.Server != l.loaded.Server || config.Cluster != l.loaded.Cluster {
		return // It now leads elsewhere.
	}
	l.saveFor(config)
	if l.members != nil {
		keepServers(l.path, config, l.others())
	}
}

func (l *serverList) saveFor(config Config) {
	cluster, files := savedAt(l.path, config)
	data, _ := json.Marshal(savedServers{Cluster: cluster, Servers: l.known})
	for i, file := range files {
		if i > 0 {
			_ = os.MkdirAll(filepath.Dir(file), 0o700)
		}
		if atomic.WriteFile(file, bytes.NewReader(data)) != nil {
			continue
		}
		for _, older := range files[i+1:] {
			_ = os.Remove(older)
		}
		return
	}
}

func distinctAddresses(addresses []string) []string {
	var out []string
	for _, address := range addresses {
		address = strings.TrimSpace(address)
		if _, _, err := net.SplitHostPort(address); err == nil && !slices.Contains(out, address) {
			out = append(out, address)
		}
	}
	return out
}

// demote has the other servers tried before this one.
func (l *serverList) demote(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.known, address); i >= 0 {
		l.known = append(slices.Delete(l.known, i, i+1), address)
	}
}
