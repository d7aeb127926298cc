package sqlserver

import "context"

// WithCatalog calls read with a catalog session in the login's own database, and releases that.
func WithCatalog[T any](ctx context.Context, pool *Pool, read func(*Session) (T, error)) (found T, err error) {
	s, err := pool.Catalog(ctx, "")
	if err != nil {
		return found, err
	}
	defer s.Release()
	return read(s)
}
