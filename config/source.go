package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a config, far above what a thousand servers need.
const (
	maxBytes  = 1 << 20
	maxDepth  = 32
	maxValues = 200_000
)

// Source is the text of a config file.
type Source struct {
	// Path is absolute. Relative paths in the text start from its directory.
	Path string `json:"path"`
	Text []byte `json:"text"`
}

// Read loads a config file. If there is none, the error wraps fs.ErrNotExist.
func Read(path string) (Source, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return Source{}, err
	}
	text, err := readText(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; name the config with -c FILE, or write one with `maintd init --dsn DSN`", err)
	}
	return Source{path, text}, err
}

// readText reads a small file as UTF-8, or as its byte order mark says.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MB", path, maxBytes>>20)
	}
	return text, err
}
