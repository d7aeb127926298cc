// Package control makes one process the owner of a state directory, and lets
// the others hand it work and look into it, over HTTP on a private socket.
package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"sync"
)

// endpoint is one call. Its answer is a stream of JSON lines, the last of
// which says that it is complete. Empty ones in between show that the owner lives.
type endpoint[In, Out any] string

type line[Out any] struct {
	Value *Out   `json:"value,omitempty"`
	End   bool   `json:"end,omitempty"`
	Error string `json:"error,omitempty"`
	Usage bool   `json:"usage,omitempty"`
}

type nothing struct{}

// ErrOwnerGone means that the owner stopped in the middle of a call.
var ErrOwnerGone = errors.New("the maintd process that owns the state directory stopped; " +
	"`maintd run --abort` ends what it left on the server")

// stream serves the endpoint. emit may be called from several goroutines.
func (e endpoint[In, Out]) stream(mux *http.ServeMux, handle func(ctx context.Context, in In, emit func(Out) error) error) {
	mux.HandleFunc("POST /"+string(e), func(w http.ResponseWriter, r *http.Request) {
		var mu sync.Mutex
		write := func(l line[Out]) error {
			mu.Lock()
			defer mu.Unlock()
			return errors.Join(json.NewEncoder(w).Encode(l), http.NewResponseController(w).Flush())
		}
		ctx, stop := context.WithCancel(r.Context())
		var pulses sync.WaitGroup
		defer pulses.Wait()
		defer stop()
		var in In
		body, err := io.ReadAll(r.Body) // to its end, or a caller's leaving would go unnoticed
		if err == nil {
			err = json.Unmarshal(body, &in)
		}
		if err == nil {
			pulses.Go(func() { every(ctx, pulseInterval, func() { _ = write(line[Out]{}) }) })
			err = handle(ctx, in, func(out Out) error { return write(line[Out]{Value: &out}) })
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

// follow passes each value of the answer on. It gives up on an owner that falls silent.
func (e endpoint[In, Out]) follow(ctx context.Context, c *Client, in In, each func(Out)) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	var quiet silence
	var watching sync.WaitGroup
	defer watching.Wait()
	defer giveUp(nil)
	watching.Go(func() { quiet.watch(ctx, giveUp) })

	answer, err := e.post(ctx, c, in)
	if err != nil {
		return err
	}
	defer answer.Close()
	for decoder := json.NewDecoder(answer); ; quiet.restart() {
		var l line[Out]
		switch err := decoder.Decode(&l); {
		case err != nil:
			return cmp.Or(context.Cause(ctx), ErrOwnerGone)
		case l.Usage:
			return Usage(errors.New(l.Error))
		case l.Error != "":
			return errors.New(l.Error)
		case l.End:
			return nil
		case l.Value != nil:
			quiet.pause()
			each(*l.Value)
		}
	}
}

func (e endpoint[In, Out]) post(ctx context.Context, c *Client, in In) (answer io.ReadCloser, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://maintd/"+string(e), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("its socket belongs to another user: %w", fs.ErrPermission)
	case err != nil:
		return nil, cmp.Or(context.Cause(ctx), ErrOwnerGone)
	case response.StatusCode != http.StatusOK:
		response.Body.Close()
		return nil, fmt.Errorf("the owner of the state directory does not know %q; restart it with this version of maintd", e)
	}
	return response.Body, nil
}

func (e endpoint[In, Out]) call(c *Client, in In) (Out, error) {
	return e.callWithin(context.Background(), c, in)
}

func (e endpoint[In, Out]) callWithin(ctx context.Context, c *Client, in In) (out Out, err error) {
	err = e.follow(ctx, c, in, func(value Out) { out = value })
	return out, err
}
