package tds

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

// Encryption is what a server offers its clients.
type Encryption int

const (
	// Offered lets the client choose: TLS throughout, TLS for the login only,
	// TDS 8 or plain text.
	Offered Encryption = iota
	// Strict accepts only TDS 8, where TLS comes before anything else.
	Strict
	// Unsupported is a server without a certificate.
	Unsupported
)

// Prelogin options and the values of the encryption option.
const (
	optionVersion    = 0x00
	optionEncryption = 0x01
	optionFedAuth    = 0x06
	optionEnd        = 0xff

	encryptLoginOnly    = 0
	encryptOn           = 1
	encryptNotSupported = 2
)

const tlsHandshakeRecord = 0x16

// Login is what a client says about itself.
type Login struct {
	User, Password string
	Token          string // an Entra ID access token, in place of a password
	Database       string
	Program, Host  string
	ProcessID      int
}

// A Conn is a client's connection. One goroutine may read requests while
// another replies.
type Conn struct {
	stream io.ReadWriter
	reply  []byte
	inRPC  bool
}

// Accept negotiates encryption and reads the login, which the caller answers
// with LoginAck or Message, and then End.
func Accept(raw net.Conn, mode Encryption, certificate tls.Certificate) (*Conn, Login, error) {
	buffered := bufio.NewReader(raw)
	plain := &redirected{Conn: raw, r: buffered, w: raw}
	first, err := buffered.Peek(1)
	if err != nil {
		return nil, Login{}, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true}
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if !understands(hello, certificate) {
			raw.Close() // Windows hangs up without an alert
		}
		return nil, nil
	}
	c := &Conn{stream: plain}
	strict := first[0] == tlsHandshakeRecord
	switch {
	case strict && mode != Unsupported:
		config.NextProtos = []string{"tds/8.0"}
		c.stream = tls.Server(plain, config)
	case strict || mode == Strict:
		return nil, Login{}, errors.New("tds: client and server disagree about strict encryption")
	}
	encrypt, err := c.prelogin(!strict && mode == Offered)
	if err != nil {
		return nil, Login{}, err
	}
	if encrypt != encryptNotSupported {
		if c.stream, err = handshakeInPackets(plain, config); err != nil {
			return nil, Login{}, err
		}
	}
	m, err := c.expect(packetLogin)
	if err != nil {
		return nil, Login{}, err
	}
	if encrypt == encryptLoginOnly {
		c.stream = plain
	}
	login, err := c.login(m)
	return c, login, err
}

// understands reports whether a client offers the algorithm that signed the certificate.
func understands(hello *tls.ClientHelloInfo, certificate tls.Certificate) bool {
	sha1 := certificate.Leaf != nil && certificate.Leaf.SignatureAlgorithm == x509.SHA1WithRSA
	return !sha1 || slices.Contains(hello.SignatureSchemes, tls.PKCS1WithSHA1)
}

func (c *Conn) expect(kind byte) ([]byte, error) {
	m, err := readMessage(c.stream)
	if err == nil && m.kind != kind {
		err = fmt.Errorf("tds: got packet type %#x, want %#x", m.kind, kind)
	}
	return m.body, err
}

// prelogin answers the client's options and returns the encryption agreed.
func (c *Conn) prelogin(offerTLS bool) (byte, error) {
	body, err := c.expect(packetPrelogin)
	if err != nil {
		return 0, err
	}
	encrypt, fedAuth := byte(encryptNotSupported), byte(0)
	for list := body; len(list) >= 5 && list[0] != optionEnd; list = list[5:] {
		at := int(binary.BigEndian.Uint16(list[1:]))
		switch {
		case at >= len(body):
		case list[0] == optionEncryption && offerTLS && body[at] != encryptNotSupported:
			encrypt = min(body[at], encryptOn)
		case list[0] == optionFedAuth:
			fedAuth = body[at]
		}
	}
	reply := []byte{
		optionVersion, 0, 16, 0, 6,
		optionEncryption, 0, 22, 0, 1,
		optionFedAuth, 0, 23, 0, 1,
		optionEnd,
		16, 0, 0, 0, 0, 0, encrypt, fedAuth,
	}
	return encrypt, writePackets(c.stream, packetReply, reply, true)
}

// redirected is a connection whose bytes can be sent another way.
type redirected struct {
	net.Conn
	r io.Reader
	w io.Writer
}

func (c *redirected) Read(b []byte) (int, error)  { return c.r.Read(b) }
func (c *redirected) Write(b []byte) (int, error) { return c.w.Write(b) }

// handshakeInPackets runs the TLS handshake of TDS 7, whose flights travel in
// prelogin packets. Afterwards TLS wraps TDS.
func handshakeInPackets(plain net.Conn, config *tls.Config) (*tls.Conn, error) {
	config.MaxVersion = tls.VersionTLS12 // SQL Server has TLS 1.3 only with TDS 8
	packets := &flights{conn: plain}
	transport := &redirected{Conn: plain, r: packets, w: packets}
	secure := tls.Server(transport, config)
	err := secure.Handshake()
	transport.r, transport.w = plain, plain
	return secure, err
}

type flights struct {
	conn   net.Conn
	unread bytes.Reader
}

func (f *flights) Read(b []byte) (int, error) {
	if f.unread.Len() == 0 {
		m, err := readMessage(f.conn)
		if err != nil {
			return 0, err
		}
		f.unread.Reset(m.body)
	}
	return f.unread.Read(b)
}

func (f *flights) Write(b []byte) (int, error) {
	return len(b), writePackets(f.conn, packetPrelogin, b, true)
}

// Offsets into the fixed part of LOGIN7.
const (
	atProcessID = 16
	atFlags3    = 27
	atHost      = 36
	atUser      = 40
	atPassword  = 44
	atProgram   = 48
	atExtension = 56
	atDatabase  = 68
	loginFixed  = 86
)

func (c *Conn) login(body []byte) (Login, error) {
	if len(body) < loginFixed {
		return Login{}, errShort
	}
	from := func(offset int) *decoder { return &decoder{rest: body[min(offset, len(body)):]} }
	field := func(at int) []byte {
		return from(int(le.Uint16(body[at:]))).bytes(2 * int(le.Uint16(body[at+2:])))
	}
	password := bytes.Clone(field(atPassword))
	for i, b := range password {
		b ^= 0xa5
		password[i] = b<<4 | b>>4
	}
	login := Login{
		User: fromUTF16(field(atUser)), Password: fromUTF16(password), Database: fromUTF16(field(atDatabase)),
		Program: fromUTF16(field(atProgram)), Host: fromUTF16(field(atHost)),
		ProcessID: int(le.Uint32(body[atProcessID:])),
	}
	var err error
	if body[atFlags3]&0x10 != 0 {
		login.Token, err = c.accessToken(from(from(int(le.Uint16(body[atExtension:]))).number(4)))
	}
	return login, err
}

// accessToken finds federated authentication among the login's features. The
// token is either right there or fetched by the client on request.
func (c *Conn) accessToken(features *decoder) (string, error) {
	const fedAuth, tokenIncluded = 0x02, 1
	for id := features.number(1); id != optionEnd && features.err == nil; id = features.number(1) {
		feature := &decoder{rest: features.bytes(features.number(4))}
		if id != fedAuth {
			continue
		}
		if feature.number(1)>>1 != tokenIncluded {
			c.askForToken()
			if err := c.send(true); err != nil {
				return "", err
			}
			body, err := c.expect(packetToken)
			if err != nil {
				return "", err
			}
			feature = &decoder{rest: body}
			feature.number(4)
		}
		return fromUTF16(feature.bytes(feature.number(4))), feature.err
	}
	return "", features.err
}

// askForToken names an authority and a resource that exist nowhere.
func (c *Conn) askForToken() {
	values := [][]byte{appendUTF16(nil, "https://login.invalid/simulator"), appendUTF16(nil, "https://database.invalid/")}
	info, offset := le.AppendUint32(nil, uint32(len(values))), 4+9*len(values)
	for i, value := range values {
		info = le.AppendUint32(le.AppendUint32(append(info, byte(i+1)), uint32(len(value))), uint32(offset))
		offset += len(value)
	}
	info = append(info, bytes.Join(values, nil)...)
	c.reply = append(le.AppendUint32(append(c.reply, tokenFedAuthInfo), uint32(len(info))), info...)
}
