// Package loadsim stands in for a Prometheus server that answers every query with one number.
package loadsim

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Load starts at zero. It is safe for concurrent use.
type Load struct {
	mu sync.Mutex
	// broken is "empty" or "down" while there is no value.
	broken string
	value  float64
}

// Set takes a number, "empty" for a result without series, or "down" for a 503.
func (l *Load) Set(load string) error {
	value, err := strconv.ParseFloat(load, 64)
	if load != "empty" && load != "down" && (err != nil || math.IsInf(value, 0)) {
		return fmt.Errorf("%q is not a load: give a number, NaN, empty or down", load)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.value, l.broken = value, ""; err != nil {
		l.broken = load
	}
	return nil
}

func (l *Load) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	series := fmt.Sprintf(`{"metric":{},"value":[%d,"%g"]}`, time.Now().Unix(), l.value)
	switch {
	case r.URL.Path != "/api/v1/query":
		http.NotFound(w, r)
		return
	case l.broken == "down":
		http.Error(w, "Service Unavailable", http.StatusServiceUnavailable)
		return
	case l.broken == "empty":
		series = ""
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"status":"success","data":{"resultType":"vector","result":[%s]}}`, series)
}
