package command

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/skein-fleet/skein/cli/internal/dashboard"
	"github.com/skein-fleet/skein/cli/internal/live"
)

func (a *app) ui() *cobra.Command {
	var port int
	var noBrowser bool
	cmd := newCommand("ui", `Show the fleet in a browser, live

It serves a dashboard on loopback, with the rights of your config file, until
Ctrl-C. The link that it prints works once. When it has been used, another is
printed for the next browser.`, `
  skein ui
  skein ui --port 8800 --no-browser`, between(0, 0), func(ctx context.Context, _ []string) error {
		if port < 0 || port > 65535 {
			return fmt.Errorf("--port is %d; give one from 1 to 65535, or leave it out for any that is free", port)
		}
		if err := a.connect(); err != nil {
			return err
		}
		return a.serveDashboard(ctx, port, !noBrowser)
	})
	cmd.Flags().IntVar(&port, "port", 0, "the port `number` on 127.0.0.1; by default, any that is free")
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the link and open no browser")
	return cmd
}

func (a *app) serveDashboard(ctx context.Context, port int, open bool) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return fmt.Errorf("%w; choose another --port, or leave it out", err)
	}
	defer listener.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	board := dashboard.New(a.client, live.Start(ctx, a.client), listener.Addr().(*net.TCPAddr).Port, func(next string) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.log.Printf("A browser has signed in. To open another, use this link:\n")
		a.out.Printf("%s\n", next)
	})
	link, opened := board.Link(), board.LinkForCommandLine()
	a.log.Printf("The dashboard is up until Ctrl-C. This link works once:\n")
	a.out.Printf("%s\n", link)
	if open {
		go func() {
			if err := browser(opened).Run(); err != nil {
				a.warn("no browser opened, so open the link yourself: " + err.Error())
			}
		}()
	}
	return board.Serve(ctx, listener)
}

// browser has no context, since the browser should outlive the command.
func browser(link string) *exec.Cmd {
	switch runtime.GOOS {
	case "darwin":
		return exec.Command("open", link)
	case "windows":
		return exec.Command("rundll32", "url.dll,FileProtocolHandler", link)
	}
	return exec.Command("xdg-open", link)
}
