package transport

import (
	"encoding/pem"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"
)

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	user := must(nkeys.CreateUser())
	jwt := "eyJhbGciOiJub25lIn0.e30." + strings.Repeat("s", 86)
	creds := "-----BEGIN NATS USER JWT-----\n" + jwt + "\n------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n" +
		string(must(user.Seed())) + "\n------END USER NKEY SEED------\n"
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))

	for name, save := range map[string]func(string) string{
		"with CRLF":            func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"with a BOM":           func(text string) string { return "\ufeff" + text },
		"indented":             func(text string) string { return "  " + strings.ReplaceAll(text, "\n", " \n  ") },
		"with no last newline": strings.TrimSpace,
		"as UTF-16": func(text string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := Config{Creds: file(t, save(creds)), CAFile: file(t, save(authority))}
			var options nats.Options
			if err := must(config.keyLogin())(&options); err != nil || must(options.UserJWT()) != jwt {
				t.Error("the JWT is misread:", err)
			}
			if err := user.Verify([]byte("nonce"), must(options.SignatureCB([]byte("nonce")))); err != nil {
				t.Error("the seed is misread:", err)
			}
			if _, err := config.tlsConfig(); err != nil {
				t.Error(err)
			}
		})
	}
}
