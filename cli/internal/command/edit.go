package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/skein-fleet/skein/cli/internal/manifest"
	"github.com/skein-fleet/skein/cli/internal/terminal"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
)

// serversOwn is a merge patch that takes out what a manifest does not set.
const serversOwn = `{"status": null, "metadata": {"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null}}`

func (a *app) edit() *cobra.Command {
	return a.previewing(a.asking(a.onObject(declaredKinds, "edit KIND/NAME", `Change an object in your editor

It runs $SKEIN_EDITOR, $KUBE_EDITOR, $VISUAL or $EDITOR, and sends only the
fields that you changed. On a terminal, a change that deletes or replaces
machines shows its plan and asks. If the edit is refused, its file is kept.`, `
  skein edit deployment/web`, a.editObject)))
}

func (a *app) editObject(ctx context.Context, ref v1.Ref) error {
	live, err := a.objects(ref.Kind).Get(ctx, ref.Name)
	if err != nil {
		return err
	}
	before, err := json.Marshal(live)
	if err != nil {
		return err
	}
	if before, err = jsonpatch.MergePatch(before, []byte(serversOwn)); err != nil {
		return err
	}
	shown, err := terminal.YAML(json.RawMessage(before))
	if err != nil {
		return err
	}
	f, err := os.CreateTemp("", "skein-edit-*.yaml")
	if err != nil {
		return err
	}
	_, err = f.Write(shown)
	if err = errors.Join(err, f.Close()); err == nil {
		err = a.runEditor(f.Name())
	}
	if saved, _ := os.ReadFile(f.Name()); err == nil && (bytes.Equal(saved, shown) || len(bytes.TrimSpace(saved)) == 0) {
		a.out.Printf("%s unchanged\n", ref)
	} else if err == nil {
		// A Ctrl-C in the editor was meant for the editor.
		if err := a.sendEdit(context.WithoutCancel(ctx), ref, before, f.Name()); errors.Is(err, errPreviewed) {
			a.log.Printf("Your edit is kept in %s; to make it, run: skein apply -f %[1]s\n", f.Name())
			return err
		} else if err != nil {
			a.log.Printf("Your edit is kept in %s; correct it, and run: skein apply -f %[1]s\n", f.Name())
			return err
		}
	}
	return errors.Join(err, os.Remove(f.Name()))
}

func (a *app) runEditor(file string) error {
	editor := cmp.Or(os.Getenv("SKEIN_EDITOR"), os.Getenv("KUBE_EDITOR"), os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	cmd := exec.Command("sh", "-c", cmp.Or(editor, "vi")+` "$1"`, "sh", file) // The variable may hold arguments.
	if runtime.GOOS == "windows" {
		cmd = exec.Command("cmd", "/C", cmp.Or(editor, "notepad"), file)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = a.stdin, a.stdout, a.stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the editor failed (%w), so nothing was changed; set $EDITOR to one that works", err)
	}
	return nil
}

func (a *app) sendEdit(ctx context.Context, ref v1.Ref, before []byte, file string) error {
	set, err := manifest.Read([]string{file}, nil, manifest.Options{})
	if err != nil {
		return err
	}
	d := set.Documents[0]
	if len(set.Documents) > 1 || v1.RefOf(d.Object) != ref {
		return fmt.Errorf("the file must hold %s and nothing else; an object cannot be renamed", ref)
	}
	patch, err := jsonpatch.CreateMergePatch(before, d.JSON)
	if err != nil {
		return err
	}
	if ctx, err = a.approve(ctx, &change{Set: set, request: v1.ApplyRequest{Items: []json.RawMessage{d.JSON}}}); err != nil {
		return set.Locate(err)
	}
	err = a.send(ctx, "", func(ctx context.Context) error {
		_, err := a.objects(ref.Kind).Patch(ctx, ref.Name, json.RawMessage(patch))
		return err
	})
	if err != nil {
		return err
	}
	a.out.Printf("%s edited\n", ref)
	return nil
}
