package main

import (
	"encoding/json"
	"os"
	"testing"
)

func TestEncodeTokenMatchesTheSharedVectors(t *testing.T) {
	file, err := os.ReadFile("../../docs/token-vectors.json")
	if err != nil {
		t.Fatal(err)
	}
	var vectors []struct{ Text, Token string }
	if err := json.Unmarshal(file, &vectors); err != nil || len(vectors) == 0 {
		t.Fatalf("read %d vectors: %v", len(vectors), err)
	}
	for _, vector := range vectors {
		if got := EncodeToken(vector.Text); got != vector.Token {
			t.Errorf("EncodeToken(%q) = %q, want %q", vector.Text, got, vector.Token)
		}
	}
}
