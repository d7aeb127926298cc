// Package control makes one process the owner of a state directory, and lets
// the others hand it work and look into it, over HTTP on a private socket.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// endpoint is one call. Its answer is a stream of JSON lines, the last of which says that it is complete.
type endpoint[In, Out any] string

type line[Out any] struct {
	Value *Out   `json:"value,omitempty"`
	End   bool   `json:"end,omitempty"`
	Error string `json:"error,omitempty"`
	Usage bool   `json:"usage,omitempty"`
}

type nothing struct{}

// ErrOwnerGone means that the owner stopped in the middle of a call.
var ErrOwnerGone = errors.New("the maintd process that owns the state directory stopped; `maintd run --abort` ends what it left on the server")

// stream serves the endpoint. emit may be called from several goroutines.
func (e endpoint[In, Out]) stream(mux *http.ServeMux, handle func(ctx context.Context, in In, emit func(Out) error) error) {
	mux.HandleFunc("POST /"+string(e), func(w http.ResponseWriter, r *http.Request) {
		var mu sync.Mutex
		write := func(l line[Out]) error {
			mu.Lock()
			defer mu.Unlock()
			return errors.Join(json.NewEncoder(w).Encode(l), http.NewResponseController(w).Flush())
		}
		var in In
		body, err := io.ReadAll(r.Body) // to its end, or a caller's leaving would go unnoticed
		if err == nil {
			err = json.Unmarshal(body, &in)
		}
		if err == nil {
			err = handle(r.Context(), in, func(out Out) error { return write(line[Out]{Value: &out}) })
		}
		last := line[Out]{End: true}
		if err != nil {
			_, last.Usage = errors.AsType[UsageError](err)
			last.Error = err.Error()
		}
		_ = write(last) // a caller who has left needs no answer
	})
}

// serve is stream for a call with one answer.
func (e endpoint[In, Out]) serve(mux *http.ServeMux, handle func(In) (Out, error)) {
	e.stream(mux, func(_ context.Context, in In, emit func(Out) error) error {
		out, err := handle(in)
		if err != nil {
			return err
		}
		return emit(out)
	})
}

func (e endpoint[In, Out]) follow(ctx context.Context, c *Client, in In, each func(Out)) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://maintd/"+string(e), bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return errors.Join(context.Cause(ctx), ErrOwnerGone)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the owner of the state directory does not know %q; restart it with this version of maintd", e)
	}
	for decoder := json.NewDecoder(response.Body); ; {
		var l line[Out]
		switch err := decoder.Decode(&l); {
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return ErrOwnerGone
		case l.Usage:
			return Usage(errors.New(l.Error))
		case l.Error != "":
			return errors.New(l.Error)
		case l.End:
			return nil
		case l.Value != nil:
			each(*l.Value)
		}
	}
}

func (e endpoint[In, Out]) call(c *Client, in In) (out Out, err error) {
	err = e.follow(context.Background(), c, in, func(value Out) { out = value })
	return out, err
}
