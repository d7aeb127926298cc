package simulator

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"time"
)

// The certificates are self-signed, and shared by the simulators of a process.
var (
	certificate = sync.OnceValue(func() tls.Certificate {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			panic(err)
		}
		return selfSigned(key, x509.ECDSAWithSHA256)
	})
	sha1Certificate = sync.OnceValue(func() tls.Certificate {
		key, err := rsa.GenerateKey(rand.Reader, 1024)
		if err != nil {
			panic(err)
		}
		return selfSigned(key, x509.SHA1WithRSA)
	})
)

func selfSigned(key crypto.Signer, algorithm x509.SignatureAlgorithm) tls.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "maintd simulator"}, DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC), SignatureAlgorithm: algorithm,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func (s *Server) tlsCertificate() tls.Certificate {
	s.mu.Lock()
	old := s.spec.SHA1Certificate
	s.mu.Unlock()
	if old {
		return sha1Certificate()
	}
	return certificate()
}

// CertificatePEM is the certificate that this process's simulators present, unless their estate asks for SHA-1.
func CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate().Certificate[0]})
}
