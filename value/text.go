package value

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText reads a text file of at most limit bytes: UTF-8, or UTF-16 with a byte order mark.
func ReadText(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return ReadTextFrom(file, path, limit)
}

// ReadTextFrom is ReadText for a stream, which errors call by a name.
func ReadTextFrom(r io.Reader, name string, limit int) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", err
	}
	if len(raw) > limit {
		return "", fmt.Errorf("%s is larger than the limit of %s", name, humanize.IBytes(uint64(limit)))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return string(text), err
}

// ReadSecret returns the value of the environment variable env or, if that name
// is empty, the text of file without its last line end.
func ReadSecret(env, file string) (string, error) {
	if env != "" {
		if secret := os.Getenv(env); secret != "" {
			return secret, nil
		}
		return "", fmt.Errorf("the environment variable %s is not set", env)
	}
	secret, err := ReadText(file, 64<<10)
	secret = strings.TrimRight(secret, "\r\n")
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty", file)
	}
	return secret, err
}

// Path returns a path from a config as seen from dir, the config's directory. An empty one stays empty.
func Path(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
