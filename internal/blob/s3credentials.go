package blob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// credentialsTimeout bounds the wait for a source, which on a machine with no role may never answer.
const credentialsTimeout = 15 * time.Second

var (
	errNoCredentials = errors.New("the host has no credentials for it")
	errNotSet        = errors.New("not set")
)

type credentialSource struct {
	name string
	credentials.Provider
}

// credentialChain takes credentials from the first source that has them. Where the library's chain
// would drop the errors and send requests unsigned, it fails with each source's cause.
type credentialChain struct {
	sources []credentialSource
	current credentials.Provider
	// optional says that the server may check no key, so that requests go unsigned if no source is set up at all.
	optional bool
}

// newCredentialChain asks for a machine's or a pod's role only on behalf of Amazon's own servers, as no other would honour it.
func newCredentialChain(o S3Options, endpoint *url.URL) *credentialChain {
	if o.AccessKeyID != "" {
		return &credentialChain{sources: []credentialSource{{"TRELLIS_S3_ACCESS_KEY_ID and TRELLIS_S3_SECRET_ACCESS_KEY", &credentials.Static{
			Value: credentials.Value{AccessKeyID: o.AccessKeyID, SecretAccessKey: o.SecretAccessKey, SignerType: credentials.SignatureV4},
		}}}}
	}
	c := &credentialChain{optional: !isAmazon(endpoint), sources: []credentialSource{
		{"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", &credentials.EnvAWS{}},
		{"the profile in ~/.aws", &credentials.FileAWSCredentials{}},
	}}
	if !c.optional {
		c.sources = append(c.sources, credentialSource{"the role of the pod, container or machine", &credentials.IAM{}})
	}
	return c
}

// isAmazon checks the domain itself, since the library's patterns let any character stand for a dot.
func isAmazon(endpoint *url.URL) bool {
	u := url.URL{Host: strings.ToLower(endpoint.Hostname())}
	return strings.HasSuffix(strings.TrimSuffix(u.Host, ".cn"), ".amazonaws.com") && (s3utils.IsAmazonEndpoint(u) || s3utils.IsAmazonOutpostsEndpoint(u))
}

func (c *credentialChain) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	c.current = nil
	var causes []string
	unsigned := c.optional
	for _, source := range c.sources {
		found, err := source.retrieve(*cc)
		if err == nil {
			c.current = source.Provider
			return found, nil
		}
		causes = append(causes, source.name+": "+err.Error())
		unsigned = unsigned && (errors.Is(err, errNotSet) || errors.Is(err, fs.ErrNotExist))
	}
	if unsigned {
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	return credentials.Value{}, fmt.Errorf("%w (%s)", errNoCredentials, strings.Join(causes, "; "))
}

func (s credentialSource) retrieve(cc credentials.CredContext) (credentials.Value, error) {
	if cc.Context == nil {
		cc.Context = context.Background()
	}
	var cancel context.CancelFunc
	cc.Context, cancel = context.WithTimeout(cc.Context, credentialsTimeout)
	defer cancel()
	found, err := s.RetrieveWithCredContext(&cc)
	switch {
	case err != nil:
	case found.AccessKeyID == "" && found.SecretAccessKey == "":
		err = errNotSet
	case found.AccessKeyID == "" || found.SecretAccessKey == "":
		err = errors.New("only one of the two is set")
	}
	return found, err
}

func (c *credentialChain) Retrieve() (credentials.Value, error) {
	return c.RetrieveWithCredContext(&credentials.CredContext{})
}

func (c *credentialChain) IsExpired() bool { return c.current == nil || c.current.IsExpired() }
