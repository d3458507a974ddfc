package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	looksSecret = regexp.MustCompile(`\n|\bS[A-Z2-7]{40}|\beyJ[\w-]{10}|-----BEGIN|LS0tLS1`)
	anySeed     = regexp.MustCompile(`^S[A-Z2-7]{20,}$`)
	userSeed    = regexp.MustCompile(`\bSU[A-Z2-7]{56}\b`)
	// The signature's fixed length tells a whole JWT from one that is half written.
	wholeJWT = regexp.MustCompile(`\beyJ[\w-]+\.([\w-]+)\.[\w-]{86}`)
	padding  = regexp.MustCompile(`(?m)^[ \t]+`)
)

// token trims what a token's file often has around it.
func (c Config) token(ctx context.Context) (string, error) {
	if c.Token == nil {
		return "", nil
	}
	token, err := c.Token(ctx)
	if err != nil {
		return "", fmt.Errorf("the token's function failed: %w", err)
	}
	return strings.TrimSpace(token), nil
}

// keyLogin reads the credentials file and the nkey. It returns nil if there is neither.
func (c Config) keyLogin() (nats.Option, error) {
	key, err := c.readNKey()
	if err != nil || c.Creds == "" && key == nil {
		return nil, err
	}
	if c.Creds == "" {
		public, err := key.PublicKey()
		return nats.Nkey(public, key.Sign), err
	}
	text, err := readText(c.Creds, shown(c.Creds), "NATS credentials")
	if err != nil {
		return nil, err
	}
	if own := seedIn(text); own != nil {
		if key != nil {
			return nil, errors.New("the NATS credentials file has a seed of its own: give credentials or an nkey")
		}
		key = own
	}
	const incomplete = "the NATS credentials file must hold a user JWT and an nkey seed, or a bearer JWT: %s has no whole %s"
	jwt := wholeJWT.FindSubmatch(text)
	if jwt == nil {
		return nil, fmt.Errorf(incomplete, shown(c.Creds), "JWT")
	}
	sign := func([]byte) ([]byte, error) { return nil, nil }
	if key != nil {
		sign = key.Sign
	} else if !isBearer(string(jwt[1])) {
		return nil, fmt.Errorf(incomplete, shown(c.Creds), "seed")
	}
	return nats.UserJWT(func() (string, error) { return string(jwt[0]), nil }, sign), nil
}

func (c Config) readNKey() (nkeys.KeyPair, error) {
	if c.NKey == "" {
		return nil, nil
	}
	text := []byte(strings.TrimSpace(c.NKey))
	if !anySeed.Match(text) {
		var err error
		if text, err = readText(c.NKey, "that file", "NATS nkey"); err != nil {
			return nil, err
		}
	}
	if key := seedIn(text); key != nil {
		return key, nil
	}
	return nil, errors.New("the NATS nkey must be a user seed (SU...), or a file that holds one")
}

// seedIn returns nil unless the text has a user's seed whose checksum is right.
func seedIn(text []byte) nkeys.KeyPair {
	key, err := nkeys.FromSeed(userSeed.Find(text))
	if err != nil {
		return nil
	}
	return key
}

func isBearer(payload string) bool {
	type flag struct {
		Bearer bool `json:"bearer_token"`
	}
	var claims struct {
		flag      // Version 1 of the format has it here.
		NATS flag `json:"nats"`
	}
	text, err := base64.RawURLEncoding.DecodeString(payload)
	return err == nil && json.Unmarshal(text, &claims) == nil && (claims.Bearer || claims.NATS.Bearer)
}

func (c Config) hasTLS() bool {
	return c.TLS || c.TLSFirst || c.CAFile != "" || c.CertFile != "" || c.KeyFile != ""
}

// tlsConfig reads the files anew, so that a renewed one needs no restart.
func (c Config) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if (c.CertFile == "") != (c.KeyFile == "") {
		return nil, errors.New("a client certificate and its key must be given together")
	}
	if c.CAFile != "" {
		authorities, err := readPEM(c.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the CA file %s has no certificate", shown(c.CAFile))
		}
	}
	if c.CertFile != "" {
		certificate, certErr := readPEM(c.CertFile)
		key, keyErr := readPEM(c.KeyFile)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("the client certificate and key must be a pair, whole and not encrypted: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM refuses a damaged block, which crypto/x509 would skip in silence and then blame the server for.
func readPEM(path string) ([]byte, error) {
	text, err := readText(path, shown(path), "TLS settings")
	if err != nil {
		return nil, err
	}
	text = padding.ReplaceAll(text, nil)
	begun := bytes.Count(text, []byte("-----BEGIN "))
	if begun == 0 {
		return nil, fmt.Errorf("the TLS file %s is not in PEM format", shown(path))
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil || block.Type != "CERTIFICATE" {
			begun--
		}
	}
	if begun > 0 {
		return nil, fmt.Errorf("the TLS file %s has a part that is cut short or damaged", shown(path))
	}
	return text, nil
}

func readText(path, name, purpose string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s for the %s: %w", name, purpose, err)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("cannot use %s for the %s: it is empty", name, purpose)
	}
	return text, nil
}

// shown repeats only what looks like a path, since people put a secret itself where its path belongs.
func shown(path string) string {
	if looksSecret.MatchString(path) {
		return "that file"
	}
	return strconv.Quote(path)
}
