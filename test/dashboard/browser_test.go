//go:build hosts

package dashboard

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/skein-fleet/skein/test/harness"
)

var screenshots = flag.String("screenshots", "", "write pictures of the pages to this `folder`")

type browser struct {
	*ui
	ctx context.Context
	// offline is set once failed requests are expected.
	offline atomic.Bool
}

// open signs a Chromium in. It can reach only loopback, and any error on its console fails the test.
func open(u *ui) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		u.t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(harness.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	for _, name := range []string{"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-proxy-server", "hide-scrollbars"} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &browser{ui: u, ctx: ctx}
	console, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range console {
			if err != nil {
				return
			}
			if (message.Type == "error" || message.Type == chromedp.ConsoleException) && !b.offline.Load() {
				u.t.Errorf("the console says: %s", message.Text)
			}
		}
	}()
	u.t.Cleanup(func() { closeTab(); release(); <-done })
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(u.link()))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) visit(path string, words ...string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.reads(words...)
}

// reads waits for words without loading the page again.
func (b *browser) reads(words ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText : ""`))
		for _, word := range words {
			if !strings.Contains(text, word) {
				return errors.Join(err, fmt.Errorf("the page lacks %q:\n%s", word, text))
			}
		}
		return err
	})
}

func (b *browser) run(script string, args ...any) {
	b.t.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(script, args...) + "; void 0"))
}

// holds waits until an expression is true.
func (b *browser) holds(expression string, args ...any) {
	b.t.Helper()
	expression = fmt.Sprintf(expression, args...)
	harness.Eventually(b.t, func() error {
		if ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](expression)); !ok {
			return errors.Join(err, fmt.Errorf("this is not true: %s", expression))
		}
		return nil
	})
}

// click waits for a link or a button whose text starts with label, and then for the page that it
// leads to. Words cannot tell the two pages apart, since an Event on the first may have the same.
func (b *browser) click(label string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](fmt.Sprintf(
			`[...document.querySelectorAll("main a, main button")].find(e => e.innerText.startsWith(%q)).click(), window.left = true`, label)))
		return err
	})
	harness.Eventually(b.t, func() error {
		if loaded, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`!window.left && document.readyState == "complete"`)); !loaded {
			return errors.Join(err, fmt.Errorf("the page behind %q has not loaded", label))
		}
		return nil
	})
}

// act goes through an action's two pages.
func (b *browser) act(label, command string, effect ...string) {
	b.t.Helper()
	b.click(label)
	b.reads(append(effect, "skein "+command)...)
	b.confirm()
}

func (b *browser) confirm() {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS("#confirm")))
	harness.Eventually(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.querySelector(".banner.done") ? "" : document.body.innerText + "."`))
		if text != "" {
			return fmt.Errorf("the action has no result:\n%s", text)
		}
		return err
	})
}

// look checks that the page and its tables fit a phone and a laptop, and takes its pictures if asked to.
func (b *browser) look(name string) {
	b.t.Helper()
	for _, v := range []struct {
		suffix, scheme string
		width          int64
	}{{"-narrow", "dark", 390}, {"-middle", "light", 1100}, {"", "light", 1280}} {
		b.do(chromedp.EmulateViewport(v.width, 800))
		if extra, err := chromedp.Run(b.ctx, chromedp.Evaluate[int](`Math.max(...[...document.querySelectorAll("html, .scroll")].map(e => e.scrollWidth - e.clientWidth))`)); extra > 0 || err != nil {
			b.t.Errorf("%s is %d pixels too wide at %d (%v)", name, extra, v.width, err)
		}
		if *screenshots == "" {
			continue
		}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: v.scheme}}})
		shot := chromedp.FullScreenshot(100)
		if name == "fleet" && v.suffix == "" { // The README's.
			b.do(chromedp.EmulateViewport(v.width, 1110))
			shot = chromedp.CaptureScreenshot()
		}
		picture, shotErr := chromedp.Run(b.ctx, shot)
		for _, err := range []error{err, shotErr, os.MkdirAll(*screenshots, 0o755), os.WriteFile(filepath.Join(*screenshots, name+v.suffix+".png"), picture, 0o644)} {
			if err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
