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
	// cluster ties a saved list to the config that it was learnt with.
	cluster string
	files   []string

	mu    sync.Mutex
	known []string
}

type savedServers struct {
	Cluster string   `json:"cluster"`
	Servers []string `json:"servers"`
}

// persist loads the saved list, and has later changes saved.
func (l *serverList) persist(configPath string, config Config) {
	l.cluster = fmt.Sprintf("%.12x", sha256.Sum256(append([]byte(config.Server), config.CA...)))
	l.files = []string{configPath + ".servers"}
	if dir, err := os.UserCacheDir(); err == nil {
		l.files = append(l.files, filepath.Join(dir, "skein", l.cluster+".servers"))
	}
	// The cache is written only when the other file cannot be, so it is the newer.
	for _, file := range slices.Backward(l.files) {
		var saved savedServers
		data, err := os.ReadFile(file)
		if err == nil && json.Unmarshal(data, &saved) == nil && saved.Cluster == l.cluster {
			l.known = distinctAddresses(append(saved.Servers, l.configured))
			return
		}
	}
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
	if working && header != "" {
		// The configured address stays: it may be a tunnel or a name that servers do not know.
		next = distinctAddresses(slices.Concat([]string{from}, listed, []string{l.configured}))
	} else {
		// A server without quorum may have an old list, so it can only add.
		next = distinctAddresses(slices.Concat(l.known, listed))
	}
	if !slices.Equal(next, l.known) {
		l.known = next
		l.save()
	}
}

// save ignores failures, which cost only the memory of other servers.
func (l *serverList) save() {
	data, _ := json.Marshal(savedServers{Cluster: l.cluster, Servers: l.known})
	for i, file := range l.files {
		if i > 0 {
			_ = os.MkdirAll(filepath.Dir(file), 0o700)
		}
		if atomic.WriteFile(file, bytes.NewReader(data)) != nil {
			continue
		}
		for _, older := range l.files[i+1:] {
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
