// Command shop is a small application that does what Skein expects of one: it
// listens where it is told to, and finishes its requests after SIGTERM.
package main

import (
	"context"
	"errors"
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
	if err := run(strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}

func run(command string) error {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	name := "shop " + os.Getenv("VERSION") + " in " + os.Getenv("STAGE")
	if os.Getenv("DATABASE_URL") == "" {
		return errors.New("DATABASE_URL is not set")
	}
	switch command {
	case "serve":
		fmt.Println(name, "is serving")
		return serve(stopping, name)
	case "work":
		fmt.Println(name, "is working")
		<-stopping.Done()
	case "migrate":
		fmt.Println(name, "has migrated its database")
	case "invoices":
		fmt.Println(name, "has sent its invoices")
	default:
		return errors.New("give one of serve, work, migrate and invoices")
	}
	return nil
}

func serve(stopping context.Context, name string) error {
	server := &http.Server{
		Addr:              net.JoinHostPort(os.Getenv("SKEIN_ADDRESS"), os.Getenv("PORT")),
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, name) }),
		ReadHeaderTimeout: 10 * time.Second,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
		return server.Shutdown(context.Background())
	}
}
