package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein-fleet/skein/controld/internal/server/config"
)

// File is one backup in a target.
type File struct {
	target Target
	name   string
}

func (f File) String() string {
	if folder, ok := f.target.(Folder); ok {
		return folder.path(f.name)
	}
	return f.target.String() + f.name
}

// Open reads the file from its start.
func (f File) Open(ctx context.Context) (io.ReadCloser, error) { return f.target.Open(ctx, f.name) }

// Locate finds the backup that an operator means by a path or by s3://BUCKET/KEY.
// A folder, or an address that names no .snap file, means the newest in it.
func Locate(ctx context.Context, address string, access config.S3) (f File, err error) {
	if rest, remote := strings.CutPrefix(address, "s3://"); remote {
		if access.Endpoint == "" || access.CredentialsFile == "" {
			return f, errors.New("to read from a bucket, give --s3-endpoint and --s3-credentials-file, or set backups.s3 in the config")
		}
		if access.Bucket, access.Prefix, _ = strings.Cut(rest, "/"); path.Ext(access.Prefix) == ".snap" {
			access.Prefix, f.name = path.Split(access.Prefix)
		}
		if f.target, err = NewBucket(access, time.Minute); err != nil {
			return f, err
		}
	} else if info, err := os.Stat(address); err != nil {
		return f, err
	} else if f.target = Folder(address); !info.IsDir() {
		return File{Folder(filepath.Dir(address)), filepath.Base(address)}, nil
	}
	if f.name == "" {
		if f.name, err = Newest(ctx, f.target); err != nil {
			return f, fmt.Errorf("find the newest backup: %w", err)
		}
	}
	return f, nil
}
