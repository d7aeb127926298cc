package simtest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/maintd/maintd/simulator/tsql"
)

var (
	shapesDir  = os.Getenv("MAINTD_TEST_SHAPES")
	shapesSeen sync.Map
)

// keepShape saves one batch of each shape in the directory MAINTD_TEST_SHAPES,
// if that is set, for .ci/outside-checks to show to Microsoft's parser. Batches
// that differ only in quoted names and literals have one shape.
func keepShape(batch string) {
	if shapesDir == "" {
		return
	}
	var shape strings.Builder
	for c := tsql.NewCursor(batch); !c.Done(); {
		token := c.Next()
		if fmt.Fprint(&shape, " ", token.Kind); token.Kind == tsql.Word || token.Kind == tsql.Symbol {
			shape.WriteString(token.Text)
		}
	}
	name := fmt.Sprintf("%.8x.sql", sha256.Sum256([]byte(shape.String())))
	if _, seen := shapesSeen.LoadOrStore(name, true); seen {
		return
	}
	// Only one of the packages that are tested at once may write it.
	file, err := os.OpenFile(filepath.Join(shapesDir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if os.IsExist(err) {
		return
	} else if err == nil {
		defer file.Close()
		_, err = file.WriteString(batch)
	}
	if err != nil {
		panic(err)
	}
}
