package value

import "testing"

func TestSize(t *testing.T) {
	for text, want := range map[string]string{"0": "0B", "65536": "64KB", "4 mb": "4MB", "1.5GiB": "1536MB", "2T": "2TB", "513": "513B"} {
		var s Size
		if err := s.UnmarshalText([]byte(text)); err != nil || s.String() != want {
			t.Errorf("%q = %v, %v; want %s", text, s, err, want)
		}
	}
	for _, text := range []string{"", "-1", "4 pages", "MB", "99999999TB"} {
		if new(Size).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
