package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/maintd/maintd/value"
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
	text, err := value.ReadText(path, maxBytes)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; name the config with -c FILE, or write one with `maintd init --dsn DSN`", err)
	}
	return Source{path, []byte(text)}, err
}
