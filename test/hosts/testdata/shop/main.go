// Command shop is the application of the host tests. It shows what it was given, and ends its work on SIGTERM.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && os.Args[1] == "clock" {
		fmt.Printf("clock=%d\n", time.Now().UnixNano())
		return
	}
	version, _ := os.ReadFile("version")
	log.Printf("shop %s starts with %s", version, os.Getenv("PASSWORD"))
	if strings.HasPrefix(string(version), "bad") {
		log.Fatal("this version is broken")
	}
	answer := func(path string, with func(query string) (any, error)) {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if value, err := with(r.URL.RawQuery); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			} else {
				fmt.Fprintf(w, "%s", value)
			}
		})
	}
	answer("/healthz", func(string) (any, error) { return "ok", nil })
	answer("/", func(string) (any, error) {
		time.Sleep(15 * time.Millisecond) // A request is then under way at most moments.
		return version, nil
	})
	answer("/env", func(name string) (any, error) { return os.Getenv(name), nil })
	answer("/args", func(string) (any, error) { return strings.Join(os.Args[1:], "|"), nil })
	answer("/uid", func(string) (any, error) { return fmt.Sprint(os.Getuid()), nil })
	answer("/read", func(path string) (any, error) { return os.ReadFile(path) })
	answer("/write", func(path string) (any, error) { return "written", os.WriteFile(path, version, 0o600) })
	answer("/exit", func(string) (any, error) { panic(syscall.Kill(os.Getpid(), syscall.SIGKILL)) })

	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: net.JoinHostPort(os.Getenv("SKEIN_ADDRESS"), os.Getenv("PORT")), ReadHeaderTimeout: time.Minute}
	go func() {
		if err := server.ListenAndServe(); stopping.Err() == nil {
			log.Fatal(err)
		}
	}()
	<-stopping.Done()
	log.Printf("shop %s has ended its work: %v", version, server.Shutdown(context.Background()))
}
