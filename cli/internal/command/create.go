package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/skein-fleet/skein/cli/internal/envfile"
	v1 "github.com/skein-fleet/skein/pkg/api/v1"
	"github.com/skein-fleet/skein/pkg/client"
)

// maxSecretBytes is what fits an object once it is in base64.
const maxSecretBytes = v1.MaxObjectBytes / 4 * 3

func (a *app) create() *cobra.Command {
	var (
		files, literals, envFiles []string
		overwrite                 bool
	)
	const example = `
  skein create secret tls --from-file cert=site.pem --from-file key=site.key
  skein create secret db --from-literal user=shop --from-file password=- --overwrite
  skein create secret shop --from-env-file production.env`
	secret := newCommand("secret NAME --from-file KEY=FILE --from-literal KEY=VALUE", `Make a Secret from files and values

A file's bytes are kept exactly, with any final newline. Without KEY=, its name
is the key, and - reads stdin. Others on this computer can see a literal while
the command runs. An env file has NAME=VALUE lines, in which a value in quotes
may span lines, and a $ is only text.`, example, between(1, 2), func(ctx context.Context, args []string) error {
		if len(args) == 2 && args[0] != "generic" { // That is kubectl's word for this kind of Secret.
			return errors.New("give one name, and each value with --from-file, --from-literal or --from-env-file")
		}
		data, err := interruptible(ctx, func() (map[string][]byte, error) { return a.secretData(files, literals, envFiles) })
		if err != nil {
			return err
		}
		if err := a.connect(); err != nil {
			return err
		}
		return a.createSecret(ctx, args[len(args)-1], data, overwrite)
	})
	secret.Flags().StringArrayVar(&files, "from-file", nil, "take a value from a file; this `[KEY=]FILE` may be repeated")
	secret.Flags().StringArrayVar(&literals, "from-literal", nil, "take a value as written; this `KEY=VALUE` may be repeated")
	secret.Flags().StringArrayVar(&envFiles, "from-env-file", nil, "take a value from each NAME=VALUE line; this `file` may be repeated")
	secret.Flags().BoolVar(&overwrite, "overwrite", false, "if the Secret exists, replace all its values")
	return group("create", "Make an object without a manifest", example, a.previewing(secret))
}

func (a *app) createSecret(ctx context.Context, name string, data map[string][]byte, overwrite bool) error {
	secrets, secret, did := client.For[*v1.Secret](a.client), &v1.Secret{Data: data}, v1.Created
	secret.Name = name
	err := a.send(ctx, "", func(ctx context.Context) error {
		_, err := secrets.Create(ctx, secret)
		if apierrors.IsAlreadyExists(err) && !overwrite {
			return fmt.Errorf("secret/%s already exists; add --overwrite to replace its values", name)
		} else if apierrors.IsAlreadyExists(err) {
			if secret, err = secrets.Get(ctx, name); err == nil {
				secret.Data, did = data, v1.Configured
				_, err = secrets.Update(ctx, secret)
			}
		}
		return err
	})
	if err == nil {
		a.out.Printf("secret/%s %s\n", name, did)
	}
	return err
}

func (a *app) secretData(files, literals, envFiles []string) (map[string][]byte, error) {
	data, size := map[string][]byte{}, 0
	add := func(key string, value []byte) error {
		if _, twice := data[key]; twice {
			return fmt.Errorf("the key %q is given twice; keep one", key)
		}
		if data[key], size = value, size+len(value); size > maxSecretBytes {
			return fmt.Errorf("with %q the values are over 768 KiB, the most that a Secret holds; put large files in a ConfigBundle", key)
		}
		return nil
	}
	for _, literal := range literals {
		key, value, ok := strings.Cut(literal, "=")
		if !ok {
			return nil, errors.New("--from-literal needs KEY=VALUE")
		}
		if err := add(key, []byte(value)); err != nil {
			return nil, err
		}
	}
	for _, file := range files {
		key, path, named := strings.Cut(file, "=")
		if !named {
			key, path = filepath.Base(file), file
		}
		value, err := a.readValue(path)
		if err != nil {
			return nil, fmt.Errorf("--from-file: %w; name a file that you can read", err)
		}
		if err := add(key, value); err != nil {
			return nil, err
		}
	}
	for _, file := range envFiles {
		entries, err := a.readEnvFile(file)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if err := add(e.Name, []byte(e.Value)); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", file, e.Line, err)
			}
		}
	}
	if len(data) == 0 {
		return nil, errors.New("give a value with --from-file KEY=FILE, --from-literal KEY=VALUE or --from-env-file FILE")
	}
	return data, nil
}

func (a *app) readEnvFile(path string) ([]envfile.Entry, error) {
	content, err := a.readValue(path)
	if err != nil {
		return nil, fmt.Errorf("--from-env-file: %w; name a file that you can read", err)
	}
	if len(content) > maxSecretBytes {
		return nil, fmt.Errorf("%s is over 768 KiB, the most that a Secret holds; put large files in a ConfigBundle", path)
	}
	entries, err := envfile.Parse(content)
	if bad, ok := errors.AsType[*envfile.Error](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", path, bad.Line, bad.Cause)
	}
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("%s has no NAME=VALUE line; check that it is the right file", path)
	}
	return entries, err
}

func (a *app) readValue(path string) ([]byte, error) {
	in := a.stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	return io.ReadAll(io.LimitReader(in, maxSecretBytes+1))
}
